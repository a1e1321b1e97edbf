#ifndef PUMICE_LIB_DRIVER_PLANTENSORS_H
#define PUMICE_LIB_DRIVER_PLANTENSORS_H

#include "Expressions.h"
#include "Needs.h"
#include "Plan.h"

namespace pumice {

/// Gives values their tensors in a plan, and lists which of those are weights, ports and states.
class PlanTensors {
public:
  PlanTensors(Plan &plan, Expressions &expressions, Needs &needs)
      : plan(plan), expressions(expressions), needs(needs) {}

  /// The value's tensor, which is added if it has none yet. An error is reported at `user`.
  uint32_t tensorOf(Value value, Location user);
  /// Puts each of `values` in the memory of its counterpart.
  void share(ValueRange values, ValueRange counterparts, Location user);
  /// A tensor without memory, whose sizes are these.
  uint32_t recordOf(const Extents &sizes, MLIRContext *context);

  void addInputs(func::FuncOp model);
  void addOutputs(func::FuncOp model);
  /// The model's function comes first. Any other shares its memory.
  void addStates(func::FuncOp function);

private:
  uint32_t addTensor(const Extents &extents);
  void reserve(uint32_t tensor, uint64_t bytes);
  schema::PortT describePort(Value value, const Twine &defaultName, DictionaryAttr facts);
  schema::StateT &stateFor(Value value);

  Plan &plan;
  Expressions &expressions;
  Needs &needs;
  DenseMap<Value, uint32_t> numbers;
  /// The first of each identity and layout.
  DenseMap<std::pair<Attribute, Type>, Value> weights;
  llvm::StringMap<schema::StateT *> states;
  DenseMap<Attribute, uint32_t> records;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_PLANTENSORS_H
