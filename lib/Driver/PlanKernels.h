#ifndef PUMICE_LIB_DRIVER_PLANKERNELS_H
#define PUMICE_LIB_DRIVER_PLANKERNELS_H

#include "Needs.h"

namespace pumice {

/// Maps each kernel's function to its number in the plan.
using KernelNumbers = DenseMap<Operation *, uint32_t>;

/// Adds the module's kernels to the plan, with their SPIR-V if the target runs that.
FailureOr<KernelNumbers> addKernels(ModuleOp module, const Target &target, schema::PlanT &plan,
                                    Needs &needs);

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_PLANKERNELS_H
