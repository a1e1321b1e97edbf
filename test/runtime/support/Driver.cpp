#include "support/Driver.h"

#include <vulkan/vulkan_android.h>

namespace pumice::vulkan {
namespace {

Driver *current = nullptr;
/// Pipelines are created on several threads.
std::mutex mutex;

} // namespace

template <typename Result, typename... Arguments>
Result Driver::Hook<Result (*)(Arguments...)>::call(Arguments... arguments) {
  std::unique_lock lock(mutex);
  Behaviour behaviour = current->behaviours[name];
  ++current->behaviours[name].calls;
  lock.unlock();
  if constexpr (std::is_same_v<Result, VkResult>)
    if (behaviour.calls >= behaviour.firstFailure)
      return behaviour.failure;
  const auto *wrapper = std::any_cast<Wrapper>(&behaviour.wrapper);
  return wrapper ? (*wrapper)(real, arguments...) : real(arguments...);
}

PFN_vkVoidFunction Driver::intercept(std::string_view name, PFN_vkVoidFunction real) {
  // Only Android's drivers have this one, so a test that needs it must wrap it.
  if (name == "vkGetAndroidHardwareBufferPropertiesANDROID")
    real = reinterpret_cast<PFN_vkVoidFunction>(
        +[](VkDevice, const AHardwareBuffer *, VkAndroidHardwareBufferPropertiesANDROID *) {
          return VK_ERROR_INVALID_EXTERNAL_HANDLE;
        });
  PFN_vkVoidFunction result = real;
  auto hook = [&]<typename Function>(const char *hooked, Function) {
    if (name != hooked || !real)
      return;
    Hook<Function>::name = hooked;
    Hook<Function>::real = reinterpret_cast<Function>(real);
    result = reinterpret_cast<PFN_vkVoidFunction>(Hook<Function>::call);
  };
#define HOOK(function) hook(#function, PFN_##function())
  HOOK(vkAllocateCommandBuffers);
  HOOK(vkAllocateDescriptorSets);
  HOOK(vkAllocateMemory);
  HOOK(vkBeginCommandBuffer);
  HOOK(vkCmdCopyBuffer);
  HOOK(vkCmdCopyBufferToImage);
  HOOK(vkCmdCopyImageToBuffer);
  HOOK(vkCmdPipelineBarrier);
  HOOK(vkCreateBuffer);
  HOOK(vkCreateCommandPool);
  HOOK(vkCreateComputePipelines);
  HOOK(vkCreateDescriptorPool);
  HOOK(vkCreateDescriptorSetLayout);
  HOOK(vkCreateDevice);
  HOOK(vkCreateFence);
  HOOK(vkCreateImage);
  HOOK(vkCreateImageView);
  HOOK(vkCreatePipelineCache);
  HOOK(vkCreatePipelineLayout);
  HOOK(vkCreateQueryPool);
  HOOK(vkCreateSampler);
  HOOK(vkCreateSamplerYcbcrConversion);
  HOOK(vkCreateShaderModule);
  HOOK(vkDestroyBuffer);
  HOOK(vkDestroyCommandPool);
  HOOK(vkDestroyDescriptorPool);
  HOOK(vkDestroyDescriptorSetLayout);
  HOOK(vkDestroyDevice);
  HOOK(vkDestroyFence);
  HOOK(vkDestroyImage);
  HOOK(vkDestroyImageView);
  HOOK(vkDestroyPipeline);
  HOOK(vkDestroyPipelineCache);
  HOOK(vkDestroyPipelineLayout);
  HOOK(vkDestroyQueryPool);
  HOOK(vkDestroySampler);
  HOOK(vkDestroyShaderModule);
  HOOK(vkFreeCommandBuffers);
  HOOK(vkFreeMemory);
  HOOK(vkGetAndroidHardwareBufferPropertiesANDROID);
  HOOK(vkGetDeviceQueue);
  HOOK(vkGetFenceStatus);
  HOOK(vkGetImageMemoryRequirements);
  HOOK(vkGetPhysicalDeviceExternalBufferProperties);
  HOOK(vkGetPhysicalDeviceImageFormatProperties);
  HOOK(vkGetPipelineCacheData);
  HOOK(vkGetQueryPoolResults);
  HOOK(vkQueueSubmit);
  HOOK(vkUpdateDescriptorSets);
  HOOK(vkWaitForFences);
#undef HOOK

  static PFN_vkGetDeviceProcAddr findInDriver;
  if (name == "vkGetInstanceProcAddr")
    return reinterpret_cast<PFN_vkVoidFunction>(findInInstance);
  if (name != "vkGetDeviceProcAddr")
    return result;
  findInDriver = reinterpret_cast<PFN_vkGetDeviceProcAddr>(real);
  return reinterpret_cast<PFN_vkVoidFunction>(+[](VkDevice device, const char *function) {
    PFN_vkVoidFunction found = findInDriver(device, function);
    return intercept(function, found);
  });
}

PFN_vkVoidFunction Driver::findInInstance(VkInstance instance, const char *name) {
  return intercept(name, openLoader()(instance, name));
}

const Instance &Driver::getInstance() {
  static const Instance *instance =
      new Instance(findInInstance, parseValidation(std::getenv("PUMICE_VALIDATE")));
  return *instance;
}

Driver::Driver() : gpu(getInstance().getGpus().front()) { current = this; }

Driver::~Driver() { current = nullptr; }

std::shared_ptr<Device> Driver::open(const DeviceOptions &options) const {
  return openGpu(getInstance(), gpu, {.target = gpu.setup.target}, options);
}

std::shared_ptr<Adapter> Driver::shareAdapter() const { return Adapter::share(getInstance(), gpu); }

size_t Driver::count(const std::string &function) const {
  std::scoped_lock lock(mutex);
  return behaviours.contains(function) ? behaviours.at(function).calls : 0;
}

void Driver::fail(const std::string &function, VkResult result, size_t successes) {
  Behaviour &behaviour = behaviours[function];
  behaviour.firstFailure = behaviour.calls + successes;
  behaviour.failure = result;
}

} // namespace pumice::vulkan
