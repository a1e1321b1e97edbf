// The passes from graph ops to groups with layouts.
// Pipeline.cpp has the order of all passes, and what each does.

#ifndef PUMICE_GRAPH_PASSES_H
#define PUMICE_GRAPH_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

// lib/Graph/Rewrites: from ops to cheaper ops.
LogicalResult foldConstants(ModuleOp module, const CompileOptions &options);
LogicalResult foldScales(ModuleOp module, const CompileOptions &options);
LogicalResult quantizeWeights(ModuleOp module, const CompileOptions &options);
LogicalResult extendEpilogues(ModuleOp module, const CompileOptions &options);
LogicalResult mergeProducts(ModuleOp module, const CompileOptions &options);
LogicalResult hoistSlices(ModuleOp module, const CompileOptions &options);
LogicalResult trimWindows(ModuleOp module, const CompileOptions &options);
LogicalResult multiplyBytes(ModuleOp module, const CompileOptions &options);
LogicalResult applyWinograd(ModuleOp module, const CompileOptions &options);
LogicalResult splitRows(ModuleOp module, const CompileOptions &options);

// lib/Graph/Fusion and lib/Graph/Placement: from ops to groups with layouts.
LogicalResult isolatePorts(ModuleOp module, const CompileOptions &options);
LogicalResult fuseAttention(ModuleOp module, const CompileOptions &options);
LogicalResult fuse(ModuleOp module, const CompileOptions &options);
LogicalResult mergeGroups(ModuleOp module, const CompileOptions &options);
LogicalResult assignPrecision(ModuleOp module, const CompileOptions &options);
LogicalResult exposeResults(ModuleOp module, const CompileOptions &options);
LogicalResult assignLayouts(ModuleOp module, const CompileOptions &options);
LogicalResult tieConcatenations(ModuleOp module, const CompileOptions &options);
LogicalResult orderDispatches(ModuleOp module, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_GRAPH_PASSES_H
