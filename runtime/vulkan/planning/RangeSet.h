#ifndef PUMICE_VULKAN_PLANNING_RANGESET_H
#define PUMICE_VULKAN_PLANNING_RANGESET_H

#include "vulkan/planning/Range.h"

#include <vector>

namespace pumice::vulkan {

/// A set of bytes or of steps, stored as maximal ranges.
class RangeSet {
public:
  void insert(Range range);

  bool isEmpty() const { return ranges.empty(); }
  bool overlaps(Range range) const { return !findOverlapping(ranges, range).empty(); }
  /// Shifts `range` up by the smallest multiple of `step` at which it does not overlap the set. For
  /// the set {[0, 10)} and a step of 8, [0, 4) becomes [16, 20).
  Range findGap(Range range, uint64_t step) const;

private:
  /// Sorted, and neither overlapping nor adjacent.
  std::vector<Range> ranges;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_RANGESET_H
