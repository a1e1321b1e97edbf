#include "core/plan/ShapeInference.h"

#include "core/Support.h"
#include "core/plan/Plan.h"

namespace pumice {

using namespace schema;

ShapeInference::ShapeInference(const PlanT &plan, const EntryT &entry) {
  std::vector<bool> isAssigned(plan.variables.size());
  for (size_t step : getSteps(entry))
    if (std::optional<uint32_t> variable = findAssigned(plan, step))
      isAssigned[*variable] = true;

  for (const auto &expression : plan.expressions) {
    if (expression->operation == Operation::Variable)
      settled.push_back(!isAssigned[expression->value]);
    else
      settled.push_back(expression->operation == Operation::Constant ||
                        (settled[expression->left] && settled[expression->right]));
  }

  std::vector<uint32_t> conditions;
  for (const auto &each : entry.specializations)
    findChecks(plan, *each, each->firstStep, getEndStep(*each), conditions);
}

void ShapeInference::findChecks(const PlanT &plan, const SpecializationT &specialization,
                                size_t begin, size_t end, std::vector<uint32_t> &conditions) {
  for (size_t step = begin; step < end; step = skipStep(plan, step)) {
    const ActionUnion &action = plan.steps[step]->action;
    if (const CheckT *check = action.AsCheck(); check && settled[check->condition])
      checks.push_back({check, &specialization, conditions});
    if (const BranchT *branch = action.AsBranch(); branch && settled[branch->condition]) {
      conditions.push_back(branch->condition);
      findChecks(plan, specialization, step + 1, skipStep(plan, step), conditions);
      conditions.pop_back();
    }
  }
}

const CheckT *ShapeInference::findFailure(const PlanValues &inputs) const {
  auto holds = [&](uint32_t condition) { return inputs.evaluate(condition) != 0; };
  for (const auto &[action, specialization, conditions] : checks)
    if (!holds(action->condition) && specialization == &inputs.chooseSpecialization() &&
        std::ranges::all_of(conditions, holds))
      return action;
  return nullptr;
}

void ShapeInference::check(const PlanValues &inputs) const {
  if (const CheckT *failure = findFailure(inputs))
    fail(Error::Kind::BadInput, inputs.explain(*failure, settled));
}

HostType ShapeInference::predict(const PortT &port, const PlanValues &inputs) const {
  HostType type = HostType::of(port);
  for (size_t axis = 0; axis < port.extents.size(); ++axis)
    if (isSettled(port, axis))
      type.shape[axis] = inputs.getSize(port, axis);
  return type;
}

} // namespace pumice
