// Folds what a Builder would have folded, in graphs that come from text, and merges equal ops:
//
//   transpose(weight { ... })  ->  weight { transpose(...) }

#include "pumice/Graph/Constants.h"
#include "pumice/Graph/Passes.h"

namespace pumice {

LogicalResult foldConstants(ModuleOp module, const CompileOptions &) {
  IRRewriter rewriter(module.getContext());
  for (func::FuncOp function : graph::graphsOf(module)) {
    for (auto op : llvm::make_early_inc_range(function.getOps<graph::Computation>()))
      graph::foldIfConstant(rewriter, op);
    graph::mergeEqualOps(function);
    graph::eraseDeadOps(function);
  }
  return success();
}

} // namespace pumice
