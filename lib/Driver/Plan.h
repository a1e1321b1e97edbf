#ifndef PUMICE_LIB_DRIVER_PLAN_H
#define PUMICE_LIB_DRIVER_PLAN_H

#include "PlanTensors.h"

namespace pumice {

/// Builds one plan from entry points that are lowered to dispatches.
class PlanBuilder {
public:
  PlanBuilder(const Target &target, PackedWeights &weights)
      : target(target), needs(target), tensors(plan, weights, needs) {}

  /// Emits the module's kernels, and checks all that they use against the target. The kernels'
  /// names start with `kernelPrefix`.
  LogicalResult addEntry(StringRef name, ModuleOp module, StringRef kernelPrefix);

  schema::PlanT take();

private:
  const Target &target;
  schema::PlanT plan;
  Needs needs;
  PlanTensors tensors;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_PLAN_H
