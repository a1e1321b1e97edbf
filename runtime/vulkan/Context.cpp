#include "vulkan/Context.h"

namespace pumice::vulkan {
namespace {

/// On an H200, waking from a blocking wait costs about 80 us more than polling. Beyond this time
/// that is under 3% of the work, and not worth a busy core.
constexpr auto kPollingTime = std::chrono::milliseconds(3);

} // namespace

Context::Context(Adapter &adapter)
    : adapter(adapter),
      commandPool(adapter.getDevice(), {.queueFamilyIndex = adapter.getSetup().queueFamily}),
      fence(adapter.getDevice(), vk::FenceCreateInfo()) {}

Commands Context::record(const std::function<void(const Commands &)> &body) {
  vk::CommandBufferAllocateInfo info{.commandPool = commandPool, .commandBufferCount = 1};
  Commands commands = std::move(adapter.getDevice().allocateCommandBuffers(info).front());
  commands.begin({});
  body(commands);
  commands.end();
  return commands;
}

void Context::execute(const Commands &commands) {
  adapter.getQueue().submit(commands, fence);
  wait();
  adapter.getDevice().resetFences(*fence);
}

void Context::wait() const {
  Stopwatch polling;
  while (polling.getElapsed() < kPollingTime)
    if (fence.getStatus() == vk::Result::eSuccess)
      return;
  while (adapter.getDevice().waitForFences(*fence, true, UINT64_MAX) == vk::Result::eTimeout) {
  }
}

} // namespace pumice::vulkan
