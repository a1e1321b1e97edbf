// Places tensors in one block of memory, so that those that never live together can share bytes.

#ifndef PUMICE_VULKAN_PLANNING_ARENAPLANNER_H
#define PUMICE_VULKAN_PLANNING_ARENAPLANNER_H

#include "vulkan/planning/Range.h"

#include <vector>

namespace pumice::vulkan {

struct Tenant {
  uint64_t bytes;
  /// A power of two.
  uint64_t alignment;
  bool isImage;
  /// The steps during which it holds a value.
  Range lifetime;
};

struct ArenaPlan {
  /// The bytes that are reserved for each tenant.
  std::vector<Range> places;
  uint64_t bytes = 0;
  /// What the block itself must be aligned to.
  uint64_t alignment = 1;
};

/// An image gets whole pages of `bufferImageGranularity` bytes, so tenants alias each other in
/// Vulkan's sense only where their places overlap.
ArenaPlan planArena(std::span<const Tenant> tenants, uint64_t bufferImageGranularity);

/// Like `planArena`, but reuses no memory within one of the waves if that costs little room. Such
/// reuse would put a barrier between steps that do not depend on each other.
ArenaPlan planArenaForWaves(std::span<const Tenant> tenants, uint64_t bufferImageGranularity,
                            std::span<const Range> waves);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_ARENAPLANNER_H
