// Splits a plan into the parts that are recorded in one piece each.

#ifndef PUMICE_VULKAN_PLANNING_SEGMENTS_H
#define PUMICE_VULKAN_PLANNING_SEGMENTS_H

#include "schema/Module_generated.h"
#include "vulkan/planning/Range.h"

#include <set>

namespace pumice::vulkan {

/// The steps before which the host has a say: the first, and each that does not simply go on with
/// the stretch of the one before it.
std::set<size_t> findEdges(const schema::PlanT &plan);

/// The bytes of the tensors that the steps touch, at their bounds.
uint64_t countTouchedBytes(const schema::PlanT &plan, Range steps);

/// Cuts the steps at their edges, and into runs too short to trip a GPU's watchdog: each touches at
/// most `budget` bytes, or is one step. A plan without steps has one empty segment.
std::vector<Range> findSegments(const schema::PlanT &plan, uint64_t budget);

/// The steps that each loop repeats.
std::vector<Range> findLoopBodies(const schema::PlanT &plan);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_SEGMENTS_H
