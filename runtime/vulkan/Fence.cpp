#include "vulkan/Fence.h"

#include "core/Timing.h"

namespace pumice::vulkan {
namespace {

/// On an H200, waking from a blocking wait costs 80 to 230 us more than polling. Beyond this time
/// that is under 3% of the work, and not worth a busy core.
constexpr auto kDiscretePollingTime = std::chrono::milliseconds(8);
/// Any other GPU shares its power with that core.
constexpr auto kPollingTime = std::chrono::milliseconds(3);

} // namespace

vk::Fence Fence::reset() {
  device.resetFences(*handle);
  wasSeenDone = false;
  return handle;
}

bool Fence::isDone() const {
  if (!wasSeenDone && handle.getStatus() == vk::Result::eSuccess)
    wasSeenDone = true;
  return wasSeenDone;
}

void Fence::wait() const {
  Stopwatch polling;
  while (polling.getElapsed() < (isDiscrete ? kDiscretePollingTime : kPollingTime))
    if (isDone())
      return;
  while (device.waitForFences(*handle, true, UINT64_MAX) == vk::Result::eTimeout) {
  }
  wasSeenDone = true;
}

void Fence::waitQuietly() const noexcept {
  VkFence plain = *handle;
  device.getDispatcher()->vkWaitForFences(*device, 1, &plain, VK_TRUE, UINT64_MAX);
}

} // namespace pumice::vulkan
