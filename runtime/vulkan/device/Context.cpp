#include "vulkan/device/Context.h"

namespace pumice::vulkan {
namespace {

/// Without this, Arm's driver keeps the memory of freed command buffers until the pool is reset.
constexpr auto kPoolFlags = vk::CommandPoolCreateFlagBits::eResetCommandBuffer;

} // namespace

Context::Context(Adapter &adapter, std::shared_ptr<Queue> queue)
    : adapter(adapter), queue(std::move(queue)),
      commandPool(adapter.getDevice(),
                  {.flags = kPoolFlags, .queueFamilyIndex = adapter.getSetup().queueFamily}) {}

Commands Context::record(const Recorder &body, vk::CommandBufferUsageFlags usage) {
  std::scoped_lock lock(mutex);
  vk::CommandBufferAllocateInfo info{.commandPool = commandPool, .commandBufferCount = 1};
  Commands commands = std::move(adapter.getDevice().allocateCommandBuffers(info).front());
  commands.begin({.flags = usage});
  body(commands);
  commands.end();
  return commands;
}

std::shared_ptr<const Fence> Context::submit(std::span<const vk::CommandBuffer> commands,
                                             Resources resources) {
  std::scoped_lock lock(mutex);
  return enqueue(commands, {.resources = std::move(resources)});
}

std::shared_ptr<const Fence> Context::submitOnce(const Recorder &body, Resources resources) {
  std::scoped_lock lock(mutex);
  collect();
  Commands commands = record(body);
  std::array handles = {*commands};
  return enqueue(handles, {.resources = std::move(resources), .commands = std::move(commands)});
}

void Context::submitSemaphore(SemaphoreUse use, Resources resources) {
  std::scoped_lock lock(mutex);
  collect();
  enqueue({}, {.resources = std::move(resources)}, use);
}

std::shared_ptr<const Fence> Context::getLastFence() {
  std::scoped_lock lock(mutex);
  return inFlight.empty() ? nullptr : inFlight.back().fence;
}

std::shared_ptr<const Fence> Context::enqueue(std::span<const vk::CommandBuffer> commands,
                                              InFlight work, SemaphoreUse use) {
  work.fence = fences.borrow(adapter.getDevice(), adapter.getSetup().pollingTime);
  vk::Fence fence = work.fence->reset();
  queue->submit(commands, fence, use);
  return inFlight.emplace_back(std::move(work)).fence;
}

void Context::collect() {
  std::scoped_lock lock(mutex);
  while (!inFlight.empty() && inFlight.front().fence->isDone())
    inFlight.pop_front();
}

void Context::finish() {
  std::shared_ptr<const Fence> last = getLastFence();
  if (!last)
    return;
  last->wait();
  collect();
}

void Context::drain() noexcept {
  for (const InFlight &work : inFlight)
    work.fence->waitQuietly();
  inFlight.clear();
}

} // namespace pumice::vulkan
