#ifndef PUMICE_VULKAN_DEVICE_QUEUE_H
#define PUMICE_VULKAN_DEVICE_QUEUE_H

#include "vulkan/Api.h"

#include <mutex>

namespace pumice::vulkan {

/// A VkQueue with the external synchronization that Vulkan requires for submissions.
class Queue {
public:
  Queue(const vk::raii::Device &device, uint32_t family, uint32_t index)
      : handle(device, family, index) {}

  void submit(std::span<const vk::CommandBuffer> commands, vk::Fence fence) {
    std::scoped_lock lock(mutex);
    handle.submit(vk::SubmitInfo().setCommandBuffers(commands), fence);
  }

private:
  vk::raii::Queue handle;
  std::mutex mutex;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_QUEUE_H
