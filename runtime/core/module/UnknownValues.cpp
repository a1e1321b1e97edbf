#include "core/module/UnknownValues.h"

namespace pumice {

using namespace schema;

std::string_view findUnknownValue(const PlanT &plan) {
  std::string_view found;
  auto check = [&]<typename Enum>(Enum value, std::string_view what) {
    if (found.empty() && value > Enum::MAX)
      found = what;
  };

  check(plan.needs->backend, "an unknown back end");
  check(plan.needs->family, "an unknown GPU family");
  for (Feature feature : plan.needs->features)
    check(feature, "an unknown feature");
  for (const auto &shape : plan.needs->matrixShapes)
    check(std::max(shape->operand, shape->accumulator), "matrices of an unknown type");
  for (const auto &expression : plan.expressions)
    check(expression->operation, "an unknown operation in an expression");
  for (const auto &tensor : plan.tensors) {
    check(tensor->scope, "a tensor of an unknown scope");
    check(tensor->type, "a tensor of an unknown type");
  }
  for (const auto &entry : plan.entries)
    for (const auto *ports : {&entry->inputs, &entry->outputs})
      for (const auto &port : *ports)
        check(port->type, "a port of an unknown type");
  for (const auto &kernel : plan.kernels)
    for (BindingKind kind : kernel->bindings)
      check(kind, "an unknown kind of binding");
  for (const auto &step : plan.steps)
    check(step->action.type, "an unknown kind of step");
  for (const auto &state : plan.states) {
    check(state->update, "a state with an unknown update");
    check(state->elementType.value_or(DataType::F32), "a state of an unknown type");
  }
  return found;
}

} // namespace pumice
