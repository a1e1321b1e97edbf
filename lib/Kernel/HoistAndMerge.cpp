// Generators build each address and load where they need it. This moves what a loop does not change
// out of it, merges equal expressions and loads, and drops what is unused.

#include "pumice/Kernel/Kernel.h"
#include "pumice/Kernel/Passes.h"

namespace pumice {

LogicalResult hoistAndMerge(ModuleOp module, const CompileOptions &) {
  return kernel::forEachKernel(module, [](func::FuncOp function) {
    function.walk([](LoopLikeOpInterface loop) { moveLoopInvariantCode(loop); });
    IRRewriter rewriter(function.getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
    (void)runRegionDCE(rewriter, function->getRegions());
    return success();
  });
}

} // namespace pumice
