#include "vulkan/planning/Segments.h"

#include "core/plan/Plan.h"

namespace pumice::vulkan {

std::set<size_t> findBlockStarts(const schema::PlanT &plan) {
  std::set<size_t> blockStarts;
  for (const auto &entry : plan.entries)
    for (const auto &specialization : entry->specializations)
      blockStarts.insert(specialization->firstStep);
  for (size_t step = 0; step < plan.steps.size(); ++step)
    if (!isStraightLine(plan, step))
      blockStarts.insert({step, step + 1, skipStep(plan, step)});
  return blockStarts;
}

uint64_t countTouchedBytes(const schema::PlanT &plan, Range steps) {
  uint64_t bytes = 0;
  for (size_t step = steps.begin; step < steps.end; ++step)
    for (Operand operand : getOperands(plan, step))
      bytes += plan.tensors[operand.tensor]->bytes;
  return bytes;
}

std::vector<Range> findSegments(const schema::PlanT &plan, Range steps, uint64_t budget) {
  std::set<size_t> blockStarts = findBlockStarts(plan);
  std::vector<Range> segments = {{steps.begin, steps.begin}};
  uint64_t spent = 0;
  for (size_t step = steps.begin; step < steps.end; ++step) {
    uint64_t cost = countTouchedBytes(plan, {step, step + 1});
    if (step != steps.begin && (blockStarts.contains(step) || spent + cost > budget)) {
      segments.push_back({step, step});
      spent = 0;
    }
    spent += cost;
    ++segments.back().end;
  }
  return segments;
}

std::vector<Range> findLoopBodies(const schema::PlanT &plan) {
  std::vector<Range> bodies;
  for (size_t step = 0; step < plan.steps.size(); ++step)
    if (plan.steps[step]->action.AsLoop())
      bodies.push_back({step + 1, skipStep(plan, step)});
  return bodies;
}

} // namespace pumice::vulkan
