#include "vulkan/device/Fence.h"

namespace pumice::vulkan {

vk::Fence Fence::reset() {
  device.resetFences(*handle);
  wasSeenDone = false;
  return handle;
}

bool Fence::poll() const {
  if (!wasSeenDone && handle.getStatus() == vk::Result::eSuccess)
    wasSeenDone = true;
  return wasSeenDone;
}

bool Fence::isDone() const {
  std::unique_lock lock(mutex, std::try_to_lock);
  return lock ? poll() : wasSeenDone.load();
}

void Fence::wait() const {
  std::scoped_lock lock(mutex);
  for (Stopwatch polling; !wasSeenDone && polling.getElapsed() < pollingTime;)
    poll();
  while (!wasSeenDone)
    wasSeenDone = device.waitForFences(*handle, true, UINT64_MAX) == vk::Result::eSuccess;
}

bool Fence::waitFor(Duration time) const {
  if (wasSeenDone || time <= Duration())
    return isDone();
  Stopwatch waiting;
  std::unique_lock lock(mutex, std::chrono::ceil<std::chrono::nanoseconds>(time));
  if (lock && !wasSeenDone) {
    Duration left = std::max(time - waiting.getElapsed(), Duration());
    uint64_t nanoseconds = std::chrono::ceil<std::chrono::nanoseconds>(left).count();
    wasSeenDone = device.waitForFences(*handle, true, nanoseconds) == vk::Result::eSuccess;
  }
  return wasSeenDone;
}

void Fence::waitQuietly() const noexcept {
  std::scoped_lock lock(mutex);
  VkFence plain = *handle;
  device.getDispatcher()->vkWaitForFences(*device, 1, &plain, VK_TRUE, UINT64_MAX);
}

} // namespace pumice::vulkan
