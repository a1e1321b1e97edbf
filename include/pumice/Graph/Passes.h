// The passes from graph ops to groups with layouts.
// Pipeline.cpp has the order of all passes, and what each does.

#ifndef PUMICE_GRAPH_PASSES_H
#define PUMICE_GRAPH_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

// lib/Graph/Rewrites: from ops to cheaper ops.
void foldConstants(func::FuncOp function, const CompileOptions &options);
LogicalResult foldScales(ModuleOp module, const CompileOptions &options);
LogicalResult quantizeWeights(ModuleOp module, const CompileOptions &options);
void extendEpilogues(func::FuncOp function, const CompileOptions &options);
void mergeProducts(func::FuncOp function, const CompileOptions &options);
void hoistSlices(func::FuncOp function, const CompileOptions &options);
void trimWindows(func::FuncOp function, const CompileOptions &options);
void foldTaps(func::FuncOp function, const CompileOptions &options);
void multiplyBytes(func::FuncOp function, const CompileOptions &options);
void applyWinograd(func::FuncOp function, const CompileOptions &options);
void splitRows(func::FuncOp function, const CompileOptions &options);

// lib/Graph/Fusion and lib/Graph/Placement: from ops to groups with layouts.
void isolatePorts(func::FuncOp function, const CompileOptions &options);
void fuseAttention(func::FuncOp function, const CompileOptions &options);
void fuse(func::FuncOp function, const CompileOptions &options);
void mergeGroups(func::FuncOp function, const CompileOptions &options);
LogicalResult assignPrecision(ModuleOp module, const CompileOptions &options);
LogicalResult exposeResults(ModuleOp module, const CompileOptions &options);
LogicalResult assignLayouts(ModuleOp module, const CompileOptions &options);
void tieConcatenations(func::FuncOp function, const CompileOptions &options);
void orderDispatches(func::FuncOp function, const CompileOptions &options);

} // namespace pumice

#endif // PUMICE_GRAPH_PASSES_H
