#ifndef PUMICE_VULKAN_DEVICE_QUEUE_H
#define PUMICE_VULKAN_DEVICE_QUEUE_H

#include "vulkan/Api.h"

#include <mutex>

namespace pumice::vulkan {

/// A semaphore that a submission waits for, or else signals.
struct SemaphoreUse {
  vk::Semaphore semaphore;
  /// It is 0 for a binary semaphore.
  uint64_t value = 0;
  bool isSignal = false;
};

/// A VkQueue with the external synchronization that Vulkan requires for submissions.
class Queue {
public:
  /// If an application uses the queue too, it supplies the two functions.
  Queue(const vk::raii::Device &device, uint32_t family, uint32_t index,
        std::function<void()> lock = {}, std::function<void()> unlock = {})
      : handle(device, family, index), ownersLock{std::move(lock), std::move(unlock)} {}

  /// A wait also holds back all later submissions, and a signal follows all earlier ones.
  void submit(std::span<const vk::CommandBuffer> commands, vk::Fence fence, SemaphoreUse use = {}) {
    vk::SubmitInfo info;
    vk::TimelineSemaphoreSubmitInfo timeline;
    vk::PipelineStageFlags stages = vk::PipelineStageFlagBits::eAllCommands;
    if (use.semaphore && use.isSignal) {
      info.setSignalSemaphores(use.semaphore);
      timeline.setSignalSemaphoreValues(use.value);
    } else if (use.semaphore) {
      info.setWaitSemaphores(use.semaphore).setWaitDstStageMask(stages);
      timeline.setWaitSemaphoreValues(use.value);
    }
    if (use.value != 0)
      info.pNext = &timeline;
    std::scoped_lock ours(mutex);
    std::scoped_lock owners(ownersLock);
    handle.submit(info.setCommandBuffers(commands), fence);
  }

private:
  struct OwnersLock {
    std::function<void()> take, give;

    void lock() const {
      if (take)
        take();
    }
    void unlock() const {
      if (give)
        give();
    }
  };

  vk::raii::Queue handle;
  std::mutex mutex;
  OwnersLock ownersLock;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_QUEUE_H
