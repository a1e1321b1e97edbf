// Runs loop-invariant code motion, common subexpression elimination and dead code elimination.
// Generators rely on this: they build each address and load where it is needed, however often that
// repeats it.

#include "pumice/Kernel/Passes.h"

namespace pumice {

LogicalResult hoistAndMerge(func::FuncOp function, const CompileOptions &) {
  function.walk([](LoopLikeOpInterface loop) { moveLoopInvariantCode(loop); });
  // The bits of a float that was made of bits are those bits.
  function.walk([](arith::BitcastOp op) {
    if (auto inner = op.getIn().getDefiningOp<arith::BitcastOp>();
        inner && inner.getIn().getType() == op.getType() &&
        isa<IntegerType>(getElementTypeOrSelf(op.getType())))
      op.replaceAllUsesWith(inner.getIn());
  });
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  (void)runRegionDCE(rewriter, function->getRegions());
  return success();
}

} // namespace pumice
