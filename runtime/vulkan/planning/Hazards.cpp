#include "vulkan/planning/Hazards.h"

#include "vulkan/planning/RangeSet.h"

namespace pumice::vulkan {

std::vector<Range> findWaves(std::span<const std::vector<Access>> steps) {
  std::vector<Range> waves;
  RangeSet read, written;
  auto isHazard = [&](const Access &access) {
    return written.overlaps(access.bytes) || (access.isWrite && read.overlaps(access.bytes));
  };
  for (size_t step = 0; step < steps.size(); ++step) {
    if (waves.empty() || std::ranges::any_of(steps[step], isHazard)) {
      waves.push_back({step, step});
      read = written = {};
    }
    ++waves.back().end;
    for (const Access &access : steps[step])
      (access.isWrite ? written : read).insert(access.bytes);
  }
  return waves;
}

} // namespace pumice::vulkan
