// Finds where barriers must go, from the memory that each step touches.

#ifndef PUMICE_VULKAN_HAZARDS_H
#define PUMICE_VULKAN_HAZARDS_H

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace pumice::vulkan {

/// A half-open range of bytes or of steps.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool overlaps(const Range &other) const { return begin < other.end && other.begin < end; }
  bool operator==(const Range &) const = default;
};

struct Access {
  Range bytes;
  bool isWrite;
};

/// Cuts the steps into the fewest waves: runs of steps of which none writes what another touches.
/// With a barrier before each wave, the steps within it can overlap.
std::vector<Range> findWaves(std::span<const std::vector<Access>> steps);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_HAZARDS_H
