// Splits a plan into submissions that are too short to trip a GPU's watchdog.

#ifndef PUMICE_VULKAN_SEGMENTS_H
#define PUMICE_VULKAN_SEGMENTS_H

#include "schema/Module_generated.h"
#include "vulkan/Hazards.h"

namespace pumice::vulkan {

/// Cuts the steps into runs that each touch at most `budget` bytes of tensors, or are one step. A
/// plan without steps has one empty segment.
std::vector<Range> findSegments(const schema::PlanT &plan, uint64_t budget);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_SEGMENTS_H
