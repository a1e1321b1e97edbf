#include "vulkan/timing/QueueTimer.h"

#include "vulkan/timing/Timestamps.h"

namespace pumice::vulkan {

QueueTimer::QueueTimer(Context &context, QueryPools &queryPools) : context(context) {
  const Adapter &adapter = context.getAdapter();
  if (adapter.getSetup().timestamps.getClock() == Clock::Device)
    timestamps = queryPools.borrow(
        adapter.getDevice(),
        vk::QueryPoolCreateInfo{.queryType = vk::QueryType::eTimestamp, .queryCount = 2});
  mark(0);
}

void QueueTimer::markEnd() { mark(1); }

void QueueTimer::mark(uint32_t point) {
  auto record = [&](const Commands &commands) {
    if (!timestamps)
      return;
    commands.resetQueryPool(*timestamps, point, 1);
    commands.writeTimestamp(kAfterAllWork, *timestamps, point);
  };
  lastFence = context.submitOnce(record, {timestamps});
  // Without timestamps, a thread waits for the fence and then reads the host's clock.
  if (!timestamps)
    hostTimes[point] = std::async(std::launch::async, [fence = lastFence] {
      fence->wait();
      return std::chrono::steady_clock::now();
    });
}

Duration QueueTimer::measure() const {
  if (!timestamps)
    return std::max<Duration>(hostTimes[1].get() - hostTimes[0].get(), {});
  lastFence->wait();
  std::vector<uint64_t> ticks = readTicks(*timestamps, 2);
  return context.getAdapter().getSetup().timestamps.getTimeBetween(ticks[0], ticks[1]);
}

} // namespace pumice::vulkan
