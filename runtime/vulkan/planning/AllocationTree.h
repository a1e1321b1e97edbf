#ifndef PUMICE_VULKAN_PLANNING_ALLOCATIONTREE_H
#define PUMICE_VULKAN_PLANNING_ALLOCATIONTREE_H

#include "vulkan/planning/RangeSet.h"

#include <vector>

namespace pumice::vulkan {

/// Records which bytes of an arena are allocated at which steps. It is a segment tree over the
/// steps, so a search consults O(log steps) sets of bytes, however many tensors there are.
///
/// A lifetime decomposes into the largest nodes that it contains. With 8 steps, [1, 6) becomes [1,
/// 2), [2, 4) and [4, 6). An earlier allocation conflicts with that lifetime if it is stored in or
/// below one of those nodes (their `atAnyStep`), or in one of their ancestors (its `throughout`).
class AllocationTree {
public:
  /// Every lifetime must begin before `steps`. It may end later.
  explicit AllocationTree(uint64_t steps);

  /// Returns the lowest aligned range of `bytes` that is free throughout the lifetime.
  Range findFreeRange(Range lifetime, uint64_t bytes, uint64_t alignment) const;
  /// Marks the bytes of `place` as allocated throughout the lifetime.
  void allocate(Range lifetime, Range place);

private:
  /// Covers a range of steps, which its two children split in half.
  struct Node {
    /// The allocations that are live at all of this node's steps, but not at all of its parent's.
    RangeSet throughout;
    /// The union of `throughout` over this node and its descendants.
    RangeSet atAnyStep;
    /// The part of `atAnyStep` that is live at the middle step. It is redundant, and only speeds up
    /// searches: allocations that are scattered over many nodes merge into a few ranges here.
    RangeSet atMiddle;
  };

  /// The root is at 1, and the children of n are at 2n and 2n + 1.
  std::vector<Node> nodes;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_ALLOCATIONTREE_H
