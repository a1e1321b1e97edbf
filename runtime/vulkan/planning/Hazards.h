// Places pipeline barriers, by finding the hazards between the memory accesses of steps.

#ifndef PUMICE_VULKAN_PLANNING_HAZARDS_H
#define PUMICE_VULKAN_PLANNING_HAZARDS_H

#include "vulkan/planning/Range.h"

#include <vector>

namespace pumice::vulkan {

struct Access {
  Range bytes;
  bool isWrite;
};

/// Partitions the steps into the fewest barrier intervals: runs of consecutive steps with no
/// read-after-write, write-after-read or write-after-write hazard among them. One barrier before
/// each interval is enough, and the steps within it may run concurrently.
///
/// 1. Scan the steps in order, and collect the bytes that the current interval reads and writes.
/// 2. If a step touches bytes that were written, or writes bytes that were read, start a new
///    interval at that step, with empty sets.
///
/// For example, a = f(x); b = g(x); c = h(a, b) has the intervals [0, 2) and [2, 3).
std::vector<Range> findBarrierIntervals(std::span<const std::vector<Access>> steps);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_HAZARDS_H
