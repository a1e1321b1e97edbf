#include "vulkan/planning/Hazards.h"

#include "vulkan/planning/RangeSet.h"

namespace pumice::vulkan {

std::vector<Range> findBarrierIntervals(std::span<const std::vector<Access>> steps) {
  std::vector<Range> intervals;
  RangeSet read, written;
  auto isHazard = [&](const Access &access) {
    return written.overlaps(access.bytes) || (access.isWrite && read.overlaps(access.bytes));
  };
  for (size_t step = 0; step < steps.size(); ++step) {
    if (intervals.empty() || std::ranges::any_of(steps[step], isHazard)) {
      intervals.push_back({step, step});
      read = written = {};
    }
    ++intervals.back().end;
    for (const Access &access : steps[step])
      (access.isWrite ? written : read).insert(access.bytes);
  }
  return intervals;
}

} // namespace pumice::vulkan
