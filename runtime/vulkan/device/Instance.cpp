#include "vulkan/device/Instance.h"

#include "core/api/Interop.h"
#include "vulkan/device/CallGuard.h"

#include <atomic>
#include <cstdlib>

namespace pumice::vulkan {
namespace {

[[noreturn]] void failWithoutDriver(std::string_view problem) {
  fail(Error::Kind::Unsupported, problem,
       "\n  install your GPU's Vulkan driver, or lavapipe to run on the CPU (mesa-vulkan-drivers "
       "on Debian and Ubuntu, mesa-lavapipe on conda-forge)"
       "\n  if VK_DRIVER_FILES is set, it must name that driver's JSON file");
}

vk::raii::Instance createInstance(const vk::raii::Context &loader, Validation validation) {
  vk::ApplicationInfo application{.pEngineName = "Pumice", .apiVersion = vk::ApiVersion13};
  vk::InstanceCreateInfo info{.pApplicationInfo = &application};
  std::vector<const char *> extensions;
  // Without this, the loader hides the drivers that layer Vulkan over another API.
  if (hasExtension(loader.enumerateInstanceExtensionProperties(),
                   vk::KHRPortabilityEnumerationExtensionName)) {
    info.flags = vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR;
    extensions.push_back(vk::KHRPortabilityEnumerationExtensionName);
  }
  if (validation == Validation::Off)
    return {loader, info.setPEnabledExtensionNames(extensions)};

  std::vector<vk::LayerSettingEXT> settings = getLayerSettings(validation);
  extensions.push_back(vk::EXTDebugUtilsExtensionName);
  extensions.push_back(vk::EXTLayerSettingsExtensionName);
  info.setPEnabledLayerNames(kValidationLayer).setPEnabledExtensionNames(extensions);
  // The chained messenger receives the messages of vkCreateInstance itself.
  vk::StructureChain chain{info, vk::LayerSettingsCreateInfoEXT().setSettings(settings),
                           getMessengerInfo()};
  try {
    return {loader, chain.get()};
  } catch (const vk::LayerNotPresentError &) {
    fail(Error::Kind::BadInput, "PUMICE_VALIDATE is set, but ", kValidationLayer, " is missing",
         "\n  install the Vulkan validation layers and name their folder in VK_ADD_LAYER_PATH, or "
         "unset PUMICE_VALIDATE");
  }
}

std::vector<Gpu> findGpus(const vk::raii::Instance &instance, uint32_t instanceVersion) {
  std::vector<Gpu> gpus;
  for (vk::raii::PhysicalDevice &device : instance.enumeratePhysicalDevices())
    if (auto setup = chooseSetup(queryFacts(device, instanceVersion)))
      gpus.push_back({std::move(device), std::move(*setup)});
  std::ranges::stable_sort(gpus, {}, [](const Gpu &gpu) { return gpu.setup.rank; });
  return gpus;
}

} // namespace

Instance::Instance(PFN_vkGetInstanceProcAddr loader, Validation validation)
    : validation(validation), loader(loader) {
  if (!this->loader.getDispatcher()->vkEnumerateInstanceVersion)
    failWithoutDriver("the Vulkan loader is older than Vulkan 1.1");
  try {
    handle = createInstance(this->loader, validation);
    if (isValidating())
      messenger = handle.createDebugUtilsMessengerEXT(getMessengerInfo());
    gpus = findGpus(handle, this->loader.enumerateInstanceVersion());
  } catch (const vk::IncompatibleDriverError &) {
    failWithoutDriver("no Vulkan driver was found");
  } catch (const vk::InitializationFailedError &) {
    failWithoutDriver("no Vulkan driver found a device");
  }
  if (gpus.empty())
    failWithoutDriver("no device offers Vulkan 1.1 and compute shaders");
}

Instance::Instance(const ForeignDevice &foreign)
    : validation(Validation::Off),
      loader(reinterpret_cast<PFN_vkGetInstanceProcAddr>(foreign.getInstanceProcAddr)),
      handle(loader, static_cast<VkInstance>(foreign.instance)), loan(&handle) {
  const auto &info = *static_cast<const vk::DeviceCreateInfo *>(foreign.createInfo);
  auto hasQueue = [&](const vk::DeviceQueueCreateInfo &queues) {
    return queues.queueFamilyIndex == foreign.queueFamily && !queues.flags &&
           foreign.queueIndex < queues.queueCount;
  };
  if (std::ranges::none_of(std::span(info.pQueueCreateInfos, info.queueCreateInfoCount), hasQueue))
    fail(Error::Kind::BadInput, "the VkDevice has no queue ", foreign.queueIndex, " in the family ",
         foreign.queueFamily, "\n  name one that its VkDeviceCreateInfo lists without flags");

  vk::raii::PhysicalDevice gpu(handle, static_cast<VkPhysicalDevice>(foreign.physicalDevice));
  DeviceFacts facts = queryFacts(gpu, foreign.apiVersion);
  keepEnabled(facts, info);
  std::optional<DeviceSetup> setup = chooseSetup(facts, foreign.queueFamily);
  if (!setup || setup->queueFamily != foreign.queueFamily)
    fail(Error::Kind::Unsupported,
         "the VkDevice lacks Vulkan 1.1, or its queue cannot compute"
         "\n  ask for version 1.1 or later, and name a family with VK_QUEUE_COMPUTE_BIT");
  gpus.push_back({std::move(gpu), std::move(*setup)});
}

const Instance &Instance::get() {
  // Only the first call enters the driver, so a forked child can still list the GPUs.
  static std::atomic<const Instance *> cached;
  if (!cached)
    cached = guard([] {
      static const Instance *instance =
          new Instance(openLoader(), parseValidation(std::getenv("PUMICE_VALIDATE")));
      watchForExit();
      return instance;
    });
  return *cached;
}

} // namespace pumice::vulkan
