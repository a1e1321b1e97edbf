// The passes that lower generated kernels. Pipeline.cpp lists all passes in order, with what each
// does.

#ifndef PUMICE_KERNEL_PASSES_H
#define PUMICE_KERNEL_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

LogicalResult lowerAccesses(ModuleOp module, const CompileOptions &options);
LogicalResult splitBindings(ModuleOp module, const CompileOptions &options);
LogicalResult keepSpecialValues(ModuleOp module, const CompileOptions &options);
LogicalResult expandMath(ModuleOp module, const CompileOptions &options);
LogicalResult splitInt64(ModuleOp module, const CompileOptions &options);
LogicalResult hoistAndMerge(ModuleOp module, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_KERNEL_PASSES_H
