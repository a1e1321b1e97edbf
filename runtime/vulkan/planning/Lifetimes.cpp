#include "vulkan/planning/Lifetimes.h"

#include "core/plan/Plan.h"
#include "vulkan/planning/ArenaPlanner.h"
#include "vulkan/planning/Segments.h"

namespace pumice::vulkan {
namespace {

/// Extends the lifetime of a tensor that is used both inside and outside a loop over the whole
/// loop. Only a buffer's lifetime can start earlier, because an image that is first used in a loop
/// is never used outside it. A counted loop's stacks span it too, even if nothing reads them,
/// because they are all written at once.
void spanLoops(std::map<uint32_t, Range> &lifetimes, const schema::PlanT &plan) {
  for (Range body : findLoopBodies(plan)) {
    bool isCounted = plan.steps[body.begin - 1]->action.AsLoop()->counted;
    for (size_t step = body.begin; step < body.end; ++step) {
      bool isPutOff = isCounted && plan.steps[step]->action.AsCopy();
      for (Operand operand : getOperands(plan, step)) {
        auto found = lifetimes.find(operand.tensor);
        if (found == lifetimes.end() ||
            (body.contains(found->second) && !(isPutOff && operand.isWrite)))
          continue;
        Range &lifetime = found->second;
        lifetime = {std::min(lifetime.begin, body.begin), std::max(lifetime.end, body.end)};
      }
    }
  }
}

} // namespace

std::map<uint32_t, Range> findLifetimes(const schema::PlanT &plan) {
  std::map<uint32_t, Range> lifetimes;
  for (size_t step = 0; step < plan.steps.size(); ++step)
    for (auto [tensor, isWrite] : getOperands(plan, step))
      if (!isWeight(*plan.tensors[tensor]) && plan.tensors[tensor]->bytes != 0)
        lifetimes.try_emplace(tensor, Range{.begin = step}).first->second.end = step + 1;
  spanLoops(lifetimes, plan);
  for (const auto &entry : plan.entries) {
    // Even an entry point without steps needs its ports at once.
    Range whole{getFirstStep(*entry), std::max(getEndStep(*entry), getFirstStep(*entry) + 1)};
    if (entry == plan.entries.back())
      whole.end = UINT64_MAX;
    auto keep = [&](uint32_t tensor) {
      Range &lifetime = lifetimes.try_emplace(tensor, whole).first->second;
      lifetime = {std::min(lifetime.begin, whole.begin), std::max(lifetime.end, whole.end)};
    };
    for (const auto *ports : {&entry->inputs, &entry->outputs})
      for (const auto &port : *ports)
        if (plan.tensors[port->tensor]->bytes != 0)
          keep(port->tensor);
    for (const auto &carry : entry->carries)
      keep(carry->next);
  }
  for (const auto &state : plan.states)
    lifetimes.erase(state->tensor);
  return lifetimes;
}

uint64_t estimateArenaBytes(const schema::PlanT &plan) {
  std::vector<AllocationRequest> requests;
  for (const auto &[index, lifetime] : findLifetimes(plan)) {
    const schema::TensorT &tensor = *plan.tensors[index];
    requests.push_back({tensor.bytes, kMinAlignment, isImage(tensor), lifetime});
  }
  return requests.empty() ? 0 : planArena(requests, /*bufferImageGranularity=*/1).bytes;
}

} // namespace pumice::vulkan
