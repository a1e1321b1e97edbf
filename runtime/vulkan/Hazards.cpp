#include "vulkan/Hazards.h"

#include <algorithm>

namespace pumice::vulkan {

std::vector<Range> findWaves(std::span<const std::vector<Access>> steps) {
  std::vector<Range> waves;
  std::vector<Access> inFlight;
  auto isHazard = [&](const Access &access) {
    return std::ranges::any_of(inFlight, [&](const Access &earlier) {
      return (access.isWrite || earlier.isWrite) && access.bytes.overlaps(earlier.bytes);
    });
  };
  for (size_t step = 0; step < steps.size(); ++step) {
    if (waves.empty() || std::ranges::any_of(steps[step], isHazard)) {
      waves.push_back({step, step});
      inFlight.clear();
    }
    ++waves.back().end;
    inFlight.insert(inFlight.end(), steps[step].begin(), steps[step].end());
  }
  return waves;
}

} // namespace pumice::vulkan
