#ifndef PUMICE_LIB_DRIVER_PLANTENSORS_H
#define PUMICE_LIB_DRIVER_PLANTENSORS_H

#include "Expressions.h"
#include "Needs.h"
#include "PackedWeights.h"

namespace pumice {

inline OperandRange resultsOf(func::FuncOp function) {
  return function.front().getTerminator()->getOperands();
}

/// Gives values their tensors in a plan, and lists which of those are weights, ports and states.
/// Entry points share the weights and the states.
class PlanTensors {
public:
  PlanTensors(schema::PlanT &plan, PackedWeights &packed, Needs &needs)
      : plan(plan), packed(packed), needs(needs) {}

  /// All later calls are about this entry point, whose symbols must be loaded.
  void beginEntry(schema::EntryT &added, MLIRContext *context);
  Expressions &getExpressions() { return *expressions; }

  /// The value's tensor, which is added if it has none yet. An error is reported at `user`.
  uint32_t tensorOf(Value value, Location user);
  /// Puts each of `values` in the memory of its counterpart.
  void share(ValueRange values, ValueRange counterparts, Location user);
  /// A tensor without memory, whose sizes are these.
  uint32_t recordOf(const Extents &sizes, MLIRContext *context);

  void addInputs(func::FuncOp model);
  void addOutputs(func::FuncOp model);
  /// Call it for the model first, and then for its specializations.
  void addStates(func::FuncOp function);

private:
  uint32_t addTensor(const Extents &extents);
  void reserve(uint32_t tensor, uint64_t bytes);
  schema::PortT describePort(Value value, const Twine &defaultName, DictionaryAttr facts);
  uint32_t stateFor(Value value);
  void addLengths(func::FuncOp function);

  schema::PlanT &plan;
  PackedWeights &packed;
  Needs &needs;
  /// The tensor of each weight, by its offset.
  DenseMap<uint64_t, uint32_t> weights;
  /// The number of each state, by its name.
  llvm::StringMap<uint32_t> states;
  /// The length variable for each of StateFacts::counters.
  DenseMap<int64_t, uint32_t> counters;

  // These belong to the current entry point.
  schema::EntryT *entry = nullptr;
  std::optional<Expressions> expressions;
  DenseMap<Value, uint32_t> numbers;
  DenseMap<Attribute, uint32_t> records;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_PLANTENSORS_H
