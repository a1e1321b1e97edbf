#include "vulkan/Segments.h"

#include "core/Plan.h"

namespace pumice::vulkan {

std::vector<Range> findSegments(const schema::PlanT &plan, uint64_t budget) {
  std::vector<Range> segments(1);
  uint64_t spent = 0;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    uint64_t cost = 0;
    for (Operand operand : getOperands(plan, step))
      cost += plan.tensors[operand.tensor]->bytes;
    if (step != 0 && spent + cost > budget) {
      segments.push_back({step, step});
      spent = 0;
    }
    spent += cost;
    ++segments.back().end;
  }
  return segments;
}

} // namespace pumice::vulkan
