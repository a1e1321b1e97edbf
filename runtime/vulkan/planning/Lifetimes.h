#ifndef PUMICE_VULKAN_PLANNING_LIFETIMES_H
#define PUMICE_VULKAN_PLANNING_LIFETIMES_H

#include "schema/Module_generated.h"
#include "vulkan/planning/Range.h"

#include <map>

namespace pumice::vulkan {

/// Returns the steps during which each tensor of the arena holds a value. Ports and the next values
/// of states live through all the steps of their entry point.
std::map<uint32_t, Range> findLifetimes(const schema::PlanT &plan);

/// Plans an arena without a device. A driver's padding of images can make the real one larger, and
/// so can up to 15% that is spent on overlapping dispatches.
uint64_t estimateArenaBytes(const schema::PlanT &plan);

/// Drivers ask for as little as 16 bytes, but a tile's rows should not straddle cache lines.
constexpr uint64_t kMinAlignment = 256;

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_LIFETIMES_H
