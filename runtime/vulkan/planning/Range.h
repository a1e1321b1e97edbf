#ifndef PUMICE_VULKAN_PLANNING_RANGE_H
#define PUMICE_VULKAN_PLANNING_RANGE_H

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace pumice::vulkan {

/// A half-open range of bytes or of steps.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool overlaps(const Range &other) const { return begin < other.end && other.begin < end; }
  bool contains(const Range &other) const { return begin <= other.begin && other.end <= end; }
  bool operator==(const Range &) const = default;
};

/// Returns the ranges that overlap `wanted`. `ranges` must be sorted and disjoint.
inline std::span<const Range> findOverlapping(std::span<const Range> ranges, Range wanted) {
  auto first = std::ranges::upper_bound(ranges, wanted.begin, {}, &Range::end);
  return {first, std::ranges::lower_bound(first, ranges.end(), wanted.end, {}, &Range::begin)};
}

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_RANGE_H
