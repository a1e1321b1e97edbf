#include "vulkan/Adapter.h"

#include "vulkan/Boundary.h"

namespace pumice::vulkan {
namespace {

vk::raii::Device createDevice(const Gpu &gpu) {
  const DeviceSetup &setup = gpu.setup;
  float priority = 1;
  vk::DeviceQueueCreateInfo queue{
      .queueFamilyIndex = setup.queueFamily, .queueCount = 1, .pQueuePriorities = &priority};
  vk::DeviceCreateInfo info;
  info.setQueueCreateInfos(queue).setPEnabledExtensionNames(setup.extensions);

  // Each of these is the same structure in an extension and in the core that adopted it.
  vk::PhysicalDeviceShaderFloat16Int8Features float16{.shaderFloat16 = true};
  vk::PhysicalDeviceVulkanMemoryModelFeatures memoryModel{.vulkanMemoryModel = true};
  vk::PhysicalDeviceSubgroupSizeControlFeatures subgroups{.subgroupSizeControl = true,
                                                          .computeFullSubgroups = true};
  vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrices{.cooperativeMatrix = true};
  void *chain = nullptr;
  auto enable = [&](auto &feature, bool isWanted) {
    if (isWanted)
      feature.pNext = std::exchange(chain, &feature);
  };
  enable(float16, setup.features.float16);
  enable(memoryModel, setup.features.memoryModel);
  enable(subgroups, setup.features.subgroupSizeControl);
  enable(matrices, setup.features.cooperativeMatrix);
  return {gpu.handle, info.setPNext(chain)};
}

} // namespace

Adapter::Adapter(const Instance &instance, const Gpu &gpu)
    : instance(instance), setup(gpu.setup), device(createDevice(gpu)),
      queue(device, setup.queueFamily), allocator(instance.getHandle(), gpu.handle, device),
      pipelineCache(device) {}

std::shared_ptr<Adapter> Adapter::share(size_t gpuIndex) {
  static std::mutex mutex;
  static std::map<size_t, std::weak_ptr<Adapter>> adapters;
  std::scoped_lock lock(mutex);
  std::shared_ptr<Adapter> adapter = adapters[gpuIndex].lock();
  if (!adapter) {
    const Instance &instance = Instance::get();
    adapter.reset(new Adapter(instance, instance.getGpus().at(gpuIndex)), Teardown());
    adapters[gpuIndex] = adapter;
  }
  return adapter;
}

} // namespace pumice::vulkan
