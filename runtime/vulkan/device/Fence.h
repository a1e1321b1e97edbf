#ifndef PUMICE_VULKAN_DEVICE_FENCE_H
#define PUMICE_VULKAN_DEVICE_FENCE_H

#include "core/Timing.h"
#include "vulkan/Api.h"

#include <atomic>
#include <mutex>

namespace pumice::vulkan {

/// Owns a VkFence, which signals when a submission and all earlier ones on its queue have
/// completed. Any thread may query it or wait for it.
class Fence {
public:
  Fence(const vk::raii::Device &device, Duration pollingTime)
      : device(device), handle(device, vk::FenceCreateInfo()), pollingTime(pollingTime) {}

  /// Resets the fence, and returns its handle for the next submission.
  vk::Fence reset();

  /// Never blocks. While another thread is in wait(), it may return false for a signaled fence.
  bool isDone() const;
  /// Polls the fence for `pollingTime`, then blocks in the driver.
  void wait() const;
  /// Blocks for at most this time, and returns whether the fence has signaled.
  bool waitFor(Duration time) const;
  /// Waits and ignores a lost device, so that destructors can call it.
  void waitQuietly() const noexcept;

private:
  bool poll() const;

  const vk::raii::Device &device;
  vk::raii::Fence handle;
  Duration pollingTime;
  /// Lets one thread at a time pass the fence to the driver. Vulkan allows concurrent waits, but
  /// Qualcomm's driver is reported to crash on them.
  mutable std::timed_mutex mutex;
  mutable std::atomic<bool> wasSeenDone = false;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_FENCE_H
