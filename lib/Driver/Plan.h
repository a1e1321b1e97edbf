#ifndef PUMICE_LIB_DRIVER_PLAN_H
#define PUMICE_LIB_DRIVER_PLAN_H

#include "pumice/Graph/Graph.h"
#include "schema/Module_generated.h"

namespace pumice {

/// A model, lowered to dispatches, as the module file describes it.
struct Plan {
  schema::PlanT header;

  struct Weight {
    graph::WeightOp op;
    uint64_t offset;
  };
  std::vector<Weight> weights;
  uint64_t weightBytes = 0;
};

/// Emits the kernels, and checks all that they use against the target.
FailureOr<Plan> makePlan(ModuleOp module, const schema::TargetT &target);

struct FileBytes {
  std::shared_ptr<const std::byte[]> bytes;
  size_t size;
};

/// Packs the weights, and puts the module file together.
FileBytes writeModule(Plan plan, MLIRContext *context);

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_PLAN_H
