// Folds constant expressions and merges equal ops. graph::Builder folds ops as it creates them, so
// the folding here matters for graphs that were parsed from text:
//
//   transpose(weight { ... })  ->  weight { transpose(...) }

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

/// Adds a run-time check for each dynamic size in `op` that may not fit in 32 bits. A size that is
/// still a tensor after folding is computed by a kernel, and kernels use 32-bit indices.
void checkThatSizesFit(RewriterBase &rewriter, graph::IndexOp op) {
  if (op.getMap().getNumDims() > 0)
    return;
  rewriter.setInsertionPoint(op);
  for (const Extent &size : graph::extentsOf(op.getMap())) {
    if (size.isFixed() || std::max(-size.range().min, size.range().max) <= graph::kMaxElements)
      continue;
    Extent fits = isLess(max(size, -size), graph::kMaxElements + 1);
    rewriter.create<graph::CheckOp>(
        op.getLoc(), graph::toAttr({fits}, op.getContext()).getValue(),
        "a value that follows from the inputs' sizes passes 2^31, which kernels cannot hold");
  }
}

} // namespace

void foldConstants(func::FuncOp function, const CompileOptions &) {
  IRRewriter rewriter(function.getContext());
  for (auto op : llvm::make_early_inc_range(function.getOps<graph::Computation>()))
    graph::foldIfConstant(rewriter, op);
  graph::mergeEqualOps(function);
  graph::eraseDeadOps(function);
  for (graph::IndexOp op : function.getOps<graph::IndexOp>())
    checkThatSizesFit(rewriter, op);
}

} // namespace pumice
