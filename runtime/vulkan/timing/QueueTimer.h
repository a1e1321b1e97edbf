#ifndef PUMICE_VULKAN_TIMING_QUEUETIMER_H
#define PUMICE_VULKAN_TIMING_QUEUETIMER_H

#include "vulkan/device/Context.h"

#include <future>

namespace pumice::vulkan {

/// Measures the time between two points in a queue's work, with timestamp queries if the queue
/// supports them and with the host's clock otherwise. Marking a point does not wait for the GPU.
class QueueTimer {
public:
  /// Reusable query pools, each with two timestamps.
  using QueryPools = Pool<vk::raii::QueryPool>;

  /// Marks the start.
  QueueTimer(Context &context, QueryPools &queryPools);
  void markEnd();

  /// Waits until the queue has reached the end, and returns the elapsed time.
  Duration measure() const;

private:
  using HostTime = std::shared_future<std::chrono::steady_clock::time_point>;

  void mark(uint32_t point);

  Context &context;
  /// Null if the host's clock is used.
  std::shared_ptr<vk::raii::QueryPool> timestamps;
  std::shared_ptr<const Fence> lastFence;
  std::array<HostTime, 2> hostTimes;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_TIMING_QUEUETIMER_H
