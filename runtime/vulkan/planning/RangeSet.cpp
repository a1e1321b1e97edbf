#include "vulkan/planning/RangeSet.h"

#include "core/Support.h"

namespace pumice::vulkan {

void RangeSet::insert(Range range) {
  // Merge the new range with all that overlap it or are adjacent to it.
  auto first = std::ranges::lower_bound(ranges, range.begin, {}, &Range::end);
  auto last = std::ranges::upper_bound(first, ranges.end(), range.end, {}, &Range::begin);
  if (first == last) {
    ranges.insert(first, range);
    return;
  }
  *first = {std::min(range.begin, first->begin), std::max(range.end, std::prev(last)->end)};
  ranges.erase(first + 1, last);
}

Range RangeSet::findGap(Range range, uint64_t step) const {
  auto next = std::ranges::upper_bound(ranges, range.begin, {}, &Range::end);
  for (; next != ranges.end() && next->begin < range.end; ++next) {
    // Rounding up an earlier shift may have moved the range past this one already.
    uint64_t distance = next->end > range.begin ? alignUp(next->end - range.begin, step) : 0;
    range = {range.begin + distance, range.end + distance};
  }
  return range;
}

} // namespace pumice::vulkan
