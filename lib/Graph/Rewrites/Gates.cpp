#include "Gates.h"

#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/IR/Layout.h"

namespace pumice::graph {
namespace {

/// Returns `tensor` with the two halves of `axis` interleaved: [a0 a1 b0 b1] becomes [a0 b0 a1 b1].
/// The permutation is pushed up through the producers as far as possible, so that it folds into the
/// weights and biases.
Value interleave(RewriterBase &rewriter, Value tensor, int64_t axis) {
  Operation *op = tensor.getDefiningOp();
  Builder g(rewriter, originOf(op));
  Coordinates at = g.axes(rankOf(tensor));
  Index column = at[axis];
  auto view = [&] {
    at[axis] = column % 2 * (shapeOf(tensor)[axis] / 2) + column.floorDiv(2);
    return g.view(tensor, extentsOf(tensor), at);
  };
  if (!isa<MapOp, MatMulOp, TransposeOp, DequantizeOp>(op))
    return view();
  IRMapping sources;
  for (const Access &access : cast<Computation>(op).define().accesses) {
    if (!dependsOn(access.coordinates, column))
      continue;
    const Index *found = llvm::find(access.coordinates, column);
    if (found == access.coordinates.end())
      return view();
    sources.map(access.source,
                interleave(rewriter, access.source, found - access.coordinates.begin()));
  }
  return rewriter.clone(*op, sources)->getResult(0);
}

/// Returns the view that reads half of the columns of `matmul` from column `start` on, or null.
Value findHalf(Value matmul, int64_t start) {
  Extents half = extentsOf(matmul).with(-1, shapeOf(matmul).back() / 2);
  IndexSpace space(matmul.getContext(), half.bounds());
  Coordinates at = axisVariables(matmul.getContext(), rankOf(matmul));
  at.back() = at.back() + start;
  for (Operation *user : matmul.getUsers())
    if (auto view = dyn_cast<ViewOp>(user);
        view && extentsOf(view) == half &&
        space.simplify(view.getMap().getResults()) == space.simplify(at))
      return view;
  return {};
}

} // namespace

bool meetInGate(Value a, Value b) {
  Value gate = Epilogue(a.getDefiningOp()).result();
  return gate == Epilogue(b.getDefiningOp()).result() && isFloat(gate);
}

void interleaveGate(RewriterBase &rewriter, Value matmul) {
  int64_t axis = rankOf(matmul) - 1, width = shapeOf(matmul)[axis] / 2;
  if (shapeOf(matmul)[axis] % (2 * kComponents) != 0 || matmul.getNumUses() != 2)
    return;
  Values halves = {findHalf(matmul, 0), findHalf(matmul, width)};
  if (!halves[0] || !halves[1] || !meetInGate(halves[0], halves[1]))
    return;

  rewriter.setInsertionPointAfterValue(matmul);
  Value paired = interleave(rewriter, matmul, axis);
  for (int64_t parity : {0, 1}) {
    Builder g(rewriter, originOfTensor(halves[parity]));
    halves[parity].replaceAllUsesWith(g.slice(paired, axis, parity, width, /*step=*/2));
  }
}

} // namespace pumice::graph
