#include "core/plan/PlanValues.h"

#include "core/Support.h"

namespace pumice {

using namespace schema;

int64_t applyOperation(Operation operation, int64_t left, int64_t right) {
  int64_t divisor = std::max<int64_t>(right, 1);
  switch (operation) {
  case Operation::Add:
    return static_cast<int64_t>(static_cast<uint64_t>(left) + static_cast<uint64_t>(right));
  case Operation::Multiply:
    return static_cast<int64_t>(static_cast<uint64_t>(left) * static_cast<uint64_t>(right));
  case Operation::Divide:
    return left / divisor - (left % divisor < 0 ? 1 : 0);
  case Operation::Remainder:
    return left % divisor + (left % divisor < 0 ? divisor : 0);
  case Operation::Min:
    return std::min(left, right);
  default:
    return std::max(left, right);
  }
}

PlanValues::PlanValues(const PlanT &plan, size_t entry)
    : plan(&plan), entry(entry), variables(plan.variables.size()) {
  std::ranges::transform(plan.variables, variables.begin(), &VariableT::min);
}

void PlanValues::setVariable(uint32_t variable, uint32_t value) {
  isStale = isStale || variables[variable] != value;
  variables[variable] = value;
}

void PlanValues::evaluateAll() const {
  expressions.resize(plan->expressions.size());
  for (size_t index = 0; index < expressions.size(); ++index) {
    const ExpressionT &expression = *plan->expressions[index];
    if (expression.operation == Operation::Constant)
      expressions[index] = expression.value;
    else if (expression.operation == Operation::Variable)
      expressions[index] = variables[expression.value];
    else
      expressions[index] = applyOperation(expression.operation, expressions[expression.left],
                                          expressions[expression.right]);
  }
  isStale = false;
}

const SpecializationT &PlanValues::chooseSpecialization() const {
  return **std::ranges::find_if(getEntry().specializations, [&](const auto &each) {
    return !each->guard || evaluate(*each->guard) != 0;
  });
}

int64_t PlanValues::getSize(const PortT &port, size_t axis) const {
  if (port.extents.empty())
    return port.shape[axis];
  int64_t size = evaluate(port.extents[axis]);
  if (size < 0 || size > port.shape[axis])
    fail(Error::Kind::BadInput, "dimension ", axis, " of '", port.name, "' would be ", size,
         ", outside 0..", port.shape[axis], "\n  give inputs of sizes that the model is made for");
  return size;
}

HostType PlanValues::getType(const PortT &port) const {
  HostType type = HostType::of(port);
  for (size_t axis = 0; axis < port.extents.size(); ++axis)
    type.shape[axis] = getSize(port, axis);
  return type;
}

SizesRecord PlanValues::getRecord(const TensorT &tensor) const {
  SizesRecord record{.count = 1, .rank = static_cast<uint32_t>(tensor.shape.size())};
  for (size_t axis = tensor.shape.size(); axis-- > 0;) {
    record.sizes[axis] = tensor.extents.empty()
                             ? tensor.shape[axis]
                             : static_cast<uint32_t>(evaluate(tensor.extents[axis]));
    record.strides[axis] = record.count;
    record.count *= record.sizes[axis];
  }
  return record;
}

std::string PlanValues::explain(const CheckT &check, const std::vector<bool> &known) const {
  std::string message = check.message;
  for (size_t index = 0; index < check.values.size(); ++index) {
    uint32_t value = check.values[index];
    message += known.empty() || known[value] ? std::to_string(evaluate(value)) : "?";
    message += check.texts[index];
  }
  return message;
}

} // namespace pumice
