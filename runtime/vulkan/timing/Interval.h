#ifndef PUMICE_VULKAN_TIMING_INTERVAL_H
#define PUMICE_VULKAN_TIMING_INTERVAL_H

#include "vulkan/device/Context.h"

#include <future>

namespace pumice::vulkan {

/// The time between two points in a queue's work. Marking either does not wait.
class Interval {
public:
  /// Of two timestamps each.
  using Queries = Pool<vk::raii::QueryPool>;

  /// Marks the start.
  Interval(Context &context, Queries &queries);
  void markEnd();

  /// Waits for the end.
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

#endif // PUMICE_VULKAN_TIMING_INTERVAL_H
