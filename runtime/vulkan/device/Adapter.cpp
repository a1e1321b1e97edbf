#include "vulkan/device/Adapter.h"

#include "core/api/Interop.h"
#include "vulkan/memory/Buffer.h"

namespace pumice::vulkan {
namespace {

struct Registry {
  std::mutex mutex;
  /// By the GPU, and by whether the priority is low.
  std::map<std::pair<const Gpu *, bool>, std::weak_ptr<Adapter>> adapters;
};

/// The registry is leaked, because drainAll() reads it while static objects are being destroyed.
Registry &getRegistry() {
  static auto *registry = new Registry;
  return *registry;
}

} // namespace

vk::raii::Device createDevice(const vk::raii::PhysicalDevice &gpu, const DeviceSetup &setup,
                              void *chain, bool isLowPriority) {
  std::vector<float> priorities(setup.queueCount, isLowPriority ? 0 : 1);
  vk::DeviceQueueCreateInfo queue{.queueFamilyIndex = setup.queueFamily};
  queue.setQueuePriorities(priorities);
  // Only this priority counts against other VkDevices, such as the one that draws the screen.
  vk::DeviceQueueGlobalPriorityCreateInfoKHR global{.globalPriority =
                                                        vk::QueueGlobalPriorityKHR::eLow};
  if (isLowPriority && setup.hasGlobalPriority())
    queue.pNext = &global;
  vk::DeviceCreateInfo info;
  info.setQueueCreateInfos(queue).setPEnabledExtensionNames(setup.extensions);

  // These structures are the same whether the feature comes from an extension or from core Vulkan.
  vk::PhysicalDeviceShaderFloat16Int8Features float16{.shaderFloat16 = true,
                                                      .shaderInt8 = setup.features.int8};
  vk::PhysicalDeviceVulkanMemoryModelFeatures memoryModel{.vulkanMemoryModel = true};
  vk::PhysicalDeviceSubgroupSizeControlFeatures subgroups{.subgroupSizeControl = true,
                                                          .computeFullSubgroups = true};
  vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrices{.cooperativeMatrix = true};
  vk::PhysicalDeviceShaderIntegerDotProductFeatures dots{.shaderIntegerDotProduct = true};
  vk::PhysicalDeviceSamplerYcbcrConversionFeatures ycbcr{.samplerYcbcrConversion = true};
  auto enable = [&](auto &feature, bool isWanted) {
    if (isWanted)
      feature.pNext = std::exchange(chain, &feature);
  };
  enable(float16, setup.features.float16);
  enable(memoryModel, setup.features.memoryModel);
  enable(subgroups, setup.features.subgroupSizeControl);
  enable(matrices, setup.features.cooperativeMatrix);
  enable(dots, setup.features.integerDot);
  enable(ycbcr, setup.features.ycbcr);
  return {gpu, info.setPNext(chain)};
}

Adapter::Adapter(const Instance &instance, const Gpu &gpu, bool isLowPriority)
    : instance(instance), gpu(gpu.handle), setup(gpu.setup),
      device(createDevice(gpu.handle, setup, nullptr, isLowPriority)),
      allocator(instance.getHandle(), gpu.handle, device), pipelineCache(device),
      uploadStaging(kStagingBuffers), readBackStaging(kStagingBuffers) {
  for (uint32_t index = 0; index < setup.queueCount; ++index)
    queues.push_back(std::make_shared<Queue>(device, setup.queueFamily, index));
}

Adapter::Adapter(const Instance &instance, const ForeignDevice &foreign)
    : instance(instance), gpu(instance.getGpus().front().handle),
      setup(instance.getGpus().front().setup), device(gpu, static_cast<VkDevice>(foreign.device)),
      loan(&device), allocator(instance.getHandle(), gpu, device), pipelineCache(device),
      uploadStaging(kStagingBuffers), readBackStaging(kStagingBuffers) {
  queues.push_back(std::make_shared<Queue>(device, foreign.queueFamily, foreign.queueIndex,
                                           foreign.lockQueue, foreign.unlockQueue));
}

std::shared_ptr<Adapter> Adapter::share(const Instance &instance, const Gpu &gpu,
                                        bool isLowPriority) {
  auto &[mutex, adapters] = getRegistry();
  std::scoped_lock lock(mutex);
  std::shared_ptr<Adapter> adapter = adapters[{&gpu, isLowPriority}].lock();
  if (!adapter || adapter->isLost) {
    adapter.reset(new Adapter(instance, gpu, isLowPriority), GuardedDeleter());
    adapters[{&gpu, isLowPriority}] = adapter;
  }
  return adapter;
}

void Adapter::drainAll() noexcept {
  auto &[mutex, adapters] = getRegistry();
  std::scoped_lock lock(mutex);
  for (const auto &[gpu, shared] : adapters)
    if (std::shared_ptr<Adapter> adapter = shared.lock())
      adapter->device.getDispatcher()->vkDeviceWaitIdle(*adapter->device);
}

std::shared_ptr<Queue> Adapter::acquireQueue() {
  std::scoped_lock lock(queueMutex);
  return *std::ranges::min_element(queues, {}, [](const auto &queue) { return queue.use_count(); });
}

std::shared_ptr<const Buffer> Adapter::borrowStaging(Memory::Use use) {
  return (use == Memory::Use::Upload ? uploadStaging : readBackStaging)
      .borrow(*this, kStagingBytes, use);
}

} // namespace pumice::vulkan
