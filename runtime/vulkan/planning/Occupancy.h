#ifndef PUMICE_VULKAN_PLANNING_OCCUPANCY_H
#define PUMICE_VULKAN_PLANNING_OCCUPANCY_H

#include "vulkan/planning/RangeSet.h"

#include <vector>

namespace pumice::vulkan {

/// Which bytes of an arena are taken at which steps. It is a segment tree over the steps, so a
/// search looks at a few sets of bytes, however many tensors there are and however long they live.
class Occupancy {
public:
  /// Every lifetime begins at one of this many steps. It may end later.
  explicit Occupancy(uint64_t steps);

  /// The lowest place that is free during all of the lifetime.
  Range findPlace(Range lifetime, uint64_t bytes, uint64_t alignment) const;
  void take(Range lifetime, Range place);

private:
  /// Stands for some steps. Its two children have half of them each.
  struct Node {
    /// The places of the lifetimes that contain all these steps, but not all of the parent's.
    RangeSet throughout;
    /// Those, and the places in the nodes below.
    RangeSet atAnyStep;
    /// Of those, the ones that are taken at the middle step. A search would find them in other sets
    /// too, but scattered. Here they merge into a few ranges.
    RangeSet atMiddle;
  };

  /// The root is at 1, and the children of n are at 2n and 2n + 1.
  std::vector<Node> nodes;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_OCCUPANCY_H
