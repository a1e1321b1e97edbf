// Splits a plan into segments: runs of steps that are each recorded as one command buffer.

#ifndef PUMICE_VULKAN_PLANNING_SEGMENTS_H
#define PUMICE_VULKAN_PLANNING_SEGMENTS_H

#include "schema/Module_generated.h"
#include "vulkan/planning/Range.h"

#include <set>

namespace pumice::vulkan {

/// Returns the steps that start a basic block. Dispatches and checks can share a block. Any other
/// step is a block of its own, and a block also starts with each specialization, and after each
/// branch or loop body.
std::set<size_t> findBlockStarts(const schema::PlanT &plan);

/// Returns the total size of the steps' operands, at their largest shapes.
uint64_t countTouchedBytes(const schema::PlanT &plan, Range steps);

/// Splits the steps into basic blocks, and those into segments that are too short to trip the
/// driver's watchdog: a segment touches at most `budget` bytes, or has only one step. An empty
/// range has one empty segment.
std::vector<Range> findSegments(const schema::PlanT &plan, Range steps, uint64_t budget);

/// Returns the range of steps in each loop's body.
std::vector<Range> findLoopBodies(const schema::PlanT &plan);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PLANNING_SEGMENTS_H
