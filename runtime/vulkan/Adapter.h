#ifndef PUMICE_VULKAN_ADAPTER_H
#define PUMICE_VULKAN_ADAPTER_H

#include "vulkan/Allocator.h"
#include "vulkan/Instance.h"
#include "vulkan/PipelineCache.h"
#include "vulkan/Queue.h"

namespace pumice::vulkan {

/// An open GPU, with all that its models share. Any thread may use it. It must outlive everything
/// that is created on it.
class Adapter {
public:
  Adapter(const Instance &instance, const Gpu &gpu);

  /// The one adapter of a GPU of Instance::get(). It lives for as long as someone holds it.
  static std::shared_ptr<Adapter> share(size_t gpuIndex);

  const DeviceSetup &getSetup() const { return setup; }
  bool isValidating() const { return instance.isValidating(); }
  const vk::raii::Device &getDevice() const { return device; }
  const Allocator &getAllocator() const { return allocator; }
  Queue &getQueue() { return queue; }
  PipelineCache &getPipelineCache() { return pipelineCache; }

private:
  const Instance &instance;
  const DeviceSetup &setup;
  vk::raii::Device device;
  Queue queue;
  Allocator allocator;
  PipelineCache pipelineCache;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_ADAPTER_H
