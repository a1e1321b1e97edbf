// The passes that lower a generated kernel. Pipeline.cpp lists all passes in order, with what each
// does.

#ifndef PUMICE_KERNEL_PASSES_H
#define PUMICE_KERNEL_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

LogicalResult emulateFragments(func::FuncOp function, const CompileOptions &options);
LogicalResult lowerAccesses(func::FuncOp function, const CompileOptions &options);
LogicalResult splitBindings(func::FuncOp function, const CompileOptions &options);
LogicalResult keepSpecialValues(func::FuncOp function, const CompileOptions &options);
LogicalResult expandMath(func::FuncOp function, const CompileOptions &options);
LogicalResult expandDivisions(func::FuncOp function, const CompileOptions &options);
LogicalResult splitInt64(func::FuncOp function, const CompileOptions &options);
LogicalResult hoistAndMerge(func::FuncOp function, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_KERNEL_PASSES_H
