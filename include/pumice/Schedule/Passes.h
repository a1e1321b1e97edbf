// The passes that decide how kernels work.
// Pipeline.cpp has the order of all passes, and what each does.

#ifndef PUMICE_SCHEDULE_PASSES_H
#define PUMICE_SCHEDULE_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

void mergePrologues(func::FuncOp function, const CompileOptions &options);
LogicalResult chooseSchedules(ModuleOp module, const CompileOptions &options);
LogicalResult specializeSizes(ModuleOp module, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_SCHEDULE_PASSES_H
