// The passes that decide how kernels work, and build them.
// Pipeline.cpp has the order of all passes, and what each does.

#ifndef PUMICE_SCHEDULE_PASSES_H
#define PUMICE_SCHEDULE_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

LogicalResult expandOrders(ModuleOp module, const CompileOptions &options);
LogicalResult mergePrologues(ModuleOp module, const CompileOptions &options);
LogicalResult chooseSchedules(ModuleOp module, const CompileOptions &options);
LogicalResult generateKernels(ModuleOp module, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_SCHEDULE_PASSES_H
