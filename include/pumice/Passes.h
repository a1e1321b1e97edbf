// The compiler's passes, in the order in which they run. Each reports through MLIR diagnostics.

#ifndef PUMICE_PASSES_H
#define PUMICE_PASSES_H

#include "pumice/Compiler.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

LogicalResult importOnnx(ModuleOp module, const CompileOptions &options);
LogicalResult foldConstants(ModuleOp module, const CompileOptions &options);
LogicalResult foldScales(ModuleOp module, const CompileOptions &options);
LogicalResult applyWinograd(ModuleOp module, const CompileOptions &options);
LogicalResult expandOrders(ModuleOp module, const CompileOptions &options);
LogicalResult isolatePorts(ModuleOp module, const CompileOptions &options);
LogicalResult fuse(ModuleOp module, const CompileOptions &options);
LogicalResult exposeResults(ModuleOp module, const CompileOptions &options);
LogicalResult assignLayouts(ModuleOp module, const CompileOptions &options);
LogicalResult chooseSchedules(ModuleOp module, const CompileOptions &options);
LogicalResult generateKernels(ModuleOp module, const CompileOptions &options);
LogicalResult lowerAccesses(ModuleOp module, const CompileOptions &options);
LogicalResult splitBindings(ModuleOp module, const CompileOptions &options);
LogicalResult expandMath(ModuleOp module, const CompileOptions &options);
LogicalResult splitInt64(ModuleOp module, const CompileOptions &options);
LogicalResult hoistAndMerge(ModuleOp module, const CompileOptions &options);

struct Stage {
  StringLiteral name;
  StringLiteral summary;
  LogicalResult (*run)(ModuleOp, const CompileOptions &);
};

ArrayRef<Stage> pipeline();

/// The pass keeps a reference to `options`.
std::unique_ptr<Pass> createPass(const Stage &stage, const CompileOptions &options);

void registerDialects(DialectRegistry &registry);

/// Starts an error that is no fault of the model: Pumice or the target lacks something.
InFlightDiagnostic emitUnsupported(Location location);
bool isUnsupported(Diagnostic &diagnostic);

} // namespace pumice

#endif // PUMICE_PASSES_H
