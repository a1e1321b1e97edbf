// Static memory planning: gives each tensor an offset in one block, the arena, so that tensors with
// disjoint lifetimes share memory. This is first-fit greedy allocation:
//
// 1. Sort the tensors by decreasing size.
// 2. Give each the lowest aligned offset that is free throughout its lifetime (see AllocationTree).
// 3. Do the same in the order of size times lifetime, and keep the smaller arena.
//
// In a chain of three tensors of 100 bytes, with the lifetimes [0, 2), [1, 3) and [2, 4), the first
// and the third both get offset 0, and the arena has 200 bytes.

#ifndef PUMICE_VULKAN_PLANNING_ARENAPLANNER_H
#define PUMICE_VULKAN_PLANNING_ARENAPLANNER_H

#include "vulkan/planning/Range.h"

#include <vector>

namespace pumice::vulkan {

/// What one tensor needs of the arena.
struct AllocationRequest {
  uint64_t bytes;
  /// A power of two.
  uint64_t alignment;
  bool isImage;
  /// The steps during which the tensor holds a value.
  Range lifetime;
};

struct ArenaPlan {
  /// The byte range of each request, in the order of the requests.
  std::vector<Range> places;
  uint64_t bytes = 0;
  /// The alignment that the arena itself needs.
  uint64_t alignment = 1;
};

/// Plans the smallest arena that the greedy orders find. An image gets whole pages of
/// `bufferImageGranularity` bytes, so two tensors alias in Vulkan's sense only if their byte ranges
/// overlap.
ArenaPlan planArena(std::span<const AllocationRequest> requests, uint64_t bufferImageGranularity);

/// Plans an arena that adds no false dependencies, if it is at most 15% larger than planArena()'s.
/// Otherwise it returns that one. `intervals` are the barrier intervals of the true dependencies.
///
/// Suppose that step 0 is the last to read A, and an independent step 1 writes B. If B reused A's
/// memory, the two steps would need a barrier between them. Extending each lifetime to whole
/// barrier intervals rules that out.
ArenaPlan planArenaForOverlap(std::span<const AllocationRequest> requests,
                              uint64_t bufferImageGranularity, std::span<const Range> intervals);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_ARENAPLANNER_H
