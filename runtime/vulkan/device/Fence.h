#ifndef PUMICE_VULKAN_DEVICE_FENCE_H
#define PUMICE_VULKAN_DEVICE_FENCE_H

#include "core/Timing.h"
#include "vulkan/Api.h"

#include <atomic>
#include <mutex>

namespace pumice::vulkan {

/// Tells when a submission is done, and with it all earlier ones on its queue. Any thread may ask.
class Fence {
public:
  Fence(const vk::raii::Device &device, Duration pollingTime)
      : device(device), handle(device, vk::FenceCreateInfo()), pollingTime(pollingTime) {}

  /// Readies it for another submission.
  vk::Fence reset();

  /// Never blocks, so it may be false for as long as another thread waits.
  bool isDone() const;
  void wait() const;
  /// For destructors: a lost device counts as done.
  void waitQuietly() const noexcept;

private:
  bool poll() const;

  const vk::raii::Device &device;
  vk::raii::Fence handle;
  Duration pollingTime;
  /// Vulkan lets several threads wait for one fence, but Qualcomm's driver is reported to crash.
  mutable std::mutex asking;
  mutable std::atomic<bool> wasSeenDone = false;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_FENCE_H
