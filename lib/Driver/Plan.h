#ifndef PUMICE_LIB_DRIVER_PLAN_H
#define PUMICE_LIB_DRIVER_PLAN_H

#include "pumice/Graph/IR/Graph.h"
#include "schema/Module_generated.h"

namespace pumice {

/// A model, lowered to dispatches, as the module file describes it.
struct Plan {
  schema::PlanT header;
  /// Other kernels for the same weights.
  std::optional<schema::PlanT> alternative;

  struct Weight {
    graph::WeightOp op;
    uint64_t offset;
  };
  std::vector<Weight> weights;
  uint64_t weightBytes = 0;
};

/// Emits the kernels, and checks all that they use against the target.
FailureOr<Plan> makePlan(ModuleOp module, const schema::TargetT &target);

/// Adds a table to one of a plan's lists.
template <typename T>
T &append(std::vector<std::unique_ptr<T>> &list, T table = {}) {
  return *list.emplace_back(std::make_unique<T>(std::move(table)));
}

inline OperandRange resultsOf(func::FuncOp function) {
  return function.front().getTerminator()->getOperands();
}

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_PLAN_H
