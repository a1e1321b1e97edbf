#ifndef PUMICE_VULKAN_FENCE_H
#define PUMICE_VULKAN_FENCE_H

#include "vulkan/Api.h"

#include <atomic>

namespace pumice::vulkan {

/// Tells when a submission is done, and with it all earlier ones on its queue. Any thread may ask.
class Fence {
public:
  Fence(const vk::raii::Device &device, bool isDiscrete)
      : device(device), handle(device, vk::FenceCreateInfo()), isDiscrete(isDiscrete) {}

  /// Readies it for another submission.
  vk::Fence reset();

  bool isDone() const;
  void wait() const;
  /// For destructors: a lost device counts as done.
  void waitQuietly() const noexcept;

private:
  const vk::raii::Device &device;
  vk::raii::Fence handle;
  bool isDiscrete;
  mutable std::atomic<bool> wasSeenDone = false;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_FENCE_H
