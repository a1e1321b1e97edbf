#include "core/Forecast.h"

#include "core/Plan.h"
#include "core/PlanWalk.h"

namespace pumice {

using namespace schema;

Forecast::Forecast(const PlanT &plan) {
  std::vector<bool> isAssigned(plan.variables.size());
  for (size_t step = 0; step < plan.steps.size(); ++step)
    if (std::optional<uint32_t> variable = findAssigned(plan, step))
      isAssigned[*variable] = true;

  for (const auto &expression : plan.expressions) {
    if (expression->operation == Operation::Variable)
      settled.push_back(!isAssigned[expression->value]);
    else
      settled.push_back(expression->operation == Operation::Constant ||
                        (settled[expression->left] && settled[expression->right]));
  }

  for (size_t step = 0; step < plan.steps.size(); step = skipStep(plan, step))
    if (const CheckT *check = plan.steps[step]->action.AsCheck();
        check && settled[check->condition])
      checks.push_back(check);
}

void Forecast::check(const PlanValues &inputs) const {
  for (const CheckT *check : checks)
    enforce(*check, inputs);
}

HostType Forecast::predict(const PortT &port, const PlanValues &inputs) const {
  HostType type = HostType::of(port);
  for (size_t axis = 0; axis < port.extents.size(); ++axis)
    if (isSettled(port, axis))
      type.shape[axis] = inputs.getSize(port, axis);
  return type;
}

} // namespace pumice
