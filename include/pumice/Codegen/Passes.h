// The passes that build kernels. Pipeline.cpp has the order of all passes, and what each does.

#ifndef PUMICE_CODEGEN_PASSES_H
#define PUMICE_CODEGEN_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

LogicalResult expandSortScan(ModuleOp module, const CompileOptions &options);
LogicalResult shareLiterals(ModuleOp module, const CompileOptions &options);
LogicalResult generateKernels(ModuleOp module, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_CODEGEN_PASSES_H
