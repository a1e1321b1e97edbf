#ifndef PUMICE_VULKAN_PLANNING_RANGESET_H
#define PUMICE_VULKAN_PLANNING_RANGESET_H

#include "vulkan/planning/Range.h"

#include <vector>

namespace pumice::vulkan {

/// A set of bytes or of steps, held as the fewest ranges.
class RangeSet {
public:
  void insert(Range range);

  bool isEmpty() const { return ranges.empty(); }
  bool overlaps(Range range) const { return !findOverlapping(ranges, range).empty(); }
  /// Moves the range up, by a multiple of `step`, to the first place that the set does not overlap.
  Range findGap(Range range, uint64_t step) const;

private:
  /// In order. No two touch.
  std::vector<Range> ranges;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_RANGESET_H
