#include "vulkan/device/Instance.h"

#include "support/Execution.h"

namespace pumice::vulkan {
namespace {

using namespace std::string_view_literals;

/// Sets an environment variable for the time of a test.
class ScopedVariable {
public:
  ScopedVariable(const char *name, const char *value) : name(name) {
    if (const char *current = std::getenv(name))
      old = current;
    setenv(name, value, /*replace=*/true);
  }
  ScopedVariable(const ScopedVariable &) = delete;
  ScopedVariable &operator=(const ScopedVariable &) = delete;
  ~ScopedVariable() {
    if (old)
      setenv(name, old->c_str(), /*replace=*/true);
    else
      unsetenv(name);
  }

private:
  const char *name;
  std::optional<std::string> old;
};

Instance makeInstance(Validation validation = Validation::Synchronization) {
  return {openLoader(), validation};
}

TEST(Instance, SaysWhatToInstallWithoutALoader) {
  EXPECT_THAT([] { openLoader({"libvulkan-absent.so.1"}); },
              fails(Unsupported, "libvulkan-absent.so.1", "install", "libvulkan1"));
}

TEST(Instance, SaysWhatToInstallWithoutADriver) {
  ScopedVariable drivers("VK_LOADER_DRIVERS_DISABLE", "*");
  for (Validation validation : {Validation::Off, Validation::Synchronization})
    EXPECT_THAT([&] { makeInstance(validation); },
                fails(Unsupported, "no Vulkan driver", "install", "lavapipe"));
}

TEST(Instance, RefusesToValidateWithoutTheLayer) {
  ScopedVariable layers("VK_LAYER_PATH", "/nonexistent");
  EXPECT_THAT([] { makeInstance(); }, fails(BadInput, kValidationLayer, "PUMICE_VALIDATE"));
  EXPECT_THAT(execute(makeInstance(Validation::Off), makeChain(3), {0, 1, 2, 3}),
              ElementsAre(3, 4, 5, 6));
}

TEST(Instance, RefusesALoaderOfVulkan10) {
  auto loader = [](VkInstance instance, const char *name) {
    return name == "vkEnumerateInstanceVersion"sv ? nullptr : openLoader()(instance, name);
  };
  EXPECT_THAT([&] { Instance(loader, Validation::Off); }, fails(Unsupported, "Vulkan 1.1"));
}

VkResult reportVulkan11(uint32_t *version) {
  *version = vk::ApiVersion11;
  return VK_SUCCESS;
}

VkResult createVulkan11(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                        VkInstance *instance) {
  VkApplicationInfo application = *info->pApplicationInfo;
  application.apiVersion = vk::ApiVersion11;
  VkInstanceCreateInfo older = *info;
  older.pApplicationInfo = &application;
  auto create = reinterpret_cast<PFN_vkCreateInstance>(openLoader()(nullptr, "vkCreateInstance"));
  return create(&older, allocator, instance);
}

/// A loader of Vulkan 1.1, under which validation reports any use of a later version.
PFN_vkVoidFunction findInVulkan11(VkInstance instance, const char *name) {
  if (name == "vkEnumerateInstanceVersion"sv)
    return reinterpret_cast<PFN_vkVoidFunction>(reportVulkan11);
  if (name == "vkCreateInstance"sv)
    return reinterpret_cast<PFN_vkVoidFunction>(createVulkan11);
  return openLoader()(instance, name);
}

TEST(Instance, GetsTheSameFeaturesFromVulkan11AndItsExtensions) {
  const schema::TargetT &newest = Instance::get().getGpus().front().setup.target;
  Instance instance(findInVulkan11, Validation::Synchronization);
  const schema::TargetT &target = instance.getGpus().front().setup.target;
  EXPECT_EQ(target.vulkanVersion, 11U);
  EXPECT_EQ(target.features, newest.features);
  EXPECT_NE(target.driverId, 0U);
  EXPECT_EQ(target.driverId, newest.driverId);
  EXPECT_THAT(execute(instance, makeChain(3), {0, 1, 2, 3}), ElementsAre(3, 4, 5, 6));
}

/// Like a loader whose only driver is MoltenVK, it has none for those who do not ask for such.
VkResult createPortableOnly(const VkInstanceCreateInfo *info,
                            const VkAllocationCallbacks *allocator, VkInstance *instance) {
  if (!(info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR) ||
      !contains(std::span(info->ppEnabledExtensionNames, info->enabledExtensionCount),
                "VK_KHR_portability_enumeration"sv))
    return VK_ERROR_INCOMPATIBLE_DRIVER;
  auto create = reinterpret_cast<PFN_vkCreateInstance>(openLoader()(nullptr, "vkCreateInstance"));
  return create(info, allocator, instance);
}

PFN_vkVoidFunction findPortableOnly(VkInstance instance, const char *name) {
  if (name == "vkCreateInstance"sv)
    return reinterpret_cast<PFN_vkVoidFunction>(createPortableOnly);
  return openLoader()(instance, name);
}

VkResult listNoExtensions(const char *, uint32_t *count, VkExtensionProperties *) {
  *count = 0;
  return VK_SUCCESS;
}

TEST(Instance, AsksForPortabilityDriversIfTheLoaderKnowsOfThem) {
  for (Validation validation : {Validation::Off, Validation::Synchronization})
    EXPECT_NO_THROW(Instance(findPortableOnly, validation));
  auto older = [](VkInstance instance, const char *name) {
    if (name == "vkEnumerateInstanceExtensionProperties"sv)
      return reinterpret_cast<PFN_vkVoidFunction>(listNoExtensions);
    return findPortableOnly(instance, name);
  };
  EXPECT_THAT([&] { Instance(older, Validation::Off); }, fails(Unsupported, "no Vulkan driver"));
}

} // namespace
} // namespace pumice::vulkan
