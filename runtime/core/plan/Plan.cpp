#include "core/plan/Plan.h"

#include "core/Support.h"
#include "core/plan/States.h"

#include <algorithm>

namespace pumice {

using namespace schema;

bool isState(const PlanT &plan, uint32_t tensor) {
  return std::ranges::any_of(plan.states,
                             [&](const auto &state) { return state->tensor == tensor; });
}

bool hasFixedStates(const PlanT &plan) {
  return !std::ranges::all_of(plan.states, [](const auto &state) { return isCache(*state); });
}

uint32_t getCapacity(const PlanT &plan) {
  std::optional<uint32_t> counter = findMainCounter(plan);
  return counter ? plan.variables[*counter]->max : 0;
}

bool hasChecks(const PlanT &plan) {
  return std::ranges::any_of(plan.kernels, [](const auto &kernel) {
    return std::ranges::count(kernel->bindings, BindingKind::Flags) > 0;
  });
}

void reportFailedCheck(const DispatchT &dispatch, std::span<const uint32_t> flags) {
  for (size_t check = 0; check < dispatch.checks.size(); ++check)
    if (flags[check] != 0 && !dispatch.checks[check].empty())
      fail(Error::Kind::BadInput, dispatch.checks[check]);
}

bool isStatic(const PlanT &plan, const EntryT &entry) {
  auto isFixed = [](const auto &part) { return part->extents.empty(); };
  auto isFixedTensor = [&](uint32_t tensor) { return isFixed(plan.tensors[tensor]); };
  auto isFixedDispatch = [&](size_t step) {
    const DispatchT *dispatch = findDispatch(plan, step);
    return dispatch && !dispatch->groups && std::ranges::all_of(dispatch->tensors, isFixedTensor);
  };
  return entry.specializations.size() == 1 &&
         std::ranges::all_of(getSteps(entry), isFixedDispatch) &&
         std::ranges::all_of(entry.inputs, isFixed) && std::ranges::all_of(entry.outputs, isFixed);
}

size_t skipStep(const PlanT &plan, size_t step) {
  const ActionUnion &action = plan.steps[step]->action;
  if (const BranchT *branch = action.AsBranch())
    return step + 1 + branch->steps;
  if (const LoopT *loop = action.AsLoop())
    return step + 1 + loop->steps;
  return step + 1;
}

std::optional<uint32_t> findAssigned(const PlanT &plan, size_t step) {
  const ActionUnion &action = plan.steps[step]->action;
  if (const AssignT *assign = action.AsAssign())
    return assign->variable;
  if (const ReadSizeT *read = action.AsReadSize())
    return read->variable;
  return std::nullopt;
}

std::optional<uint32_t> findVariable(const PlanT &plan, uint32_t expression) {
  const ExpressionT &found = *plan.expressions[expression];
  if (found.operation != Operation::Variable)
    return std::nullopt;
  return found.value;
}

std::vector<Operand> getOperands(const PlanT &plan, size_t step) {
  const ActionUnion &action = plan.steps[step]->action;
  if (const CopyT *copy = action.AsCopy())
    return {{copy->source, false}, {copy->target, true}};
  if (const ReadSizeT *read = action.AsReadSize())
    return {{read->tensor, false}};

  std::vector<Operand> operands;
  if (const DispatchT *dispatch = action.AsDispatch()) {
    const std::vector<BindingKind> &kinds = plan.kernels[dispatch->kernel]->bindings;
    for (size_t binding = 0; binding < kinds.size(); ++binding)
      if (bindsTensor(kinds[binding]))
        operands.push_back({dispatch->tensors[binding], isWrite(kinds[binding])});
  }
  return operands;
}

BoundBytes getBoundBytes(const PlanT &plan, const DispatchT &dispatch, size_t binding) {
  uint64_t bytes = plan.tensors[dispatch.tensors[binding]]->bytes;
  if (dispatch.offsets.empty())
    return {0, bytes};
  uint64_t offset = dispatch.offsets[binding];
  return {offset, std::min(bytes - offset, plan.needs->limits->storageBufferBytes)};
}

std::vector<uint32_t> getSizedTensors(const PlanT &plan, size_t step) {
  std::vector<uint32_t> tensors;
  if (const DispatchT *dispatch = findDispatch(plan, step)) {
    const std::vector<BindingKind> &kinds = plan.kernels[dispatch->kernel]->bindings;
    for (size_t binding = 0; binding < kinds.size(); ++binding)
      if (kinds[binding] == BindingKind::Sizes)
        tensors.push_back(dispatch->tensors[binding]);
  }
  return tensors;
}

} // namespace pumice
