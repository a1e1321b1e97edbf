// Finds where barriers must go, from the memory that each step touches.

#ifndef PUMICE_VULKAN_PLANNING_HAZARDS_H
#define PUMICE_VULKAN_PLANNING_HAZARDS_H

#include "vulkan/planning/Range.h"

#include <vector>

namespace pumice::vulkan {

struct Access {
  Range bytes;
  bool isWrite;
};

/// Cuts the steps into the fewest waves: runs of steps of which none writes what another touches.
/// With a barrier before each wave, the steps within it can overlap.
std::vector<Range> findWaves(std::span<const std::vector<Access>> steps);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_HAZARDS_H
