#include "Gates.h"

#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/IR/Layout.h"

namespace pumice::graph {
namespace {

/// The tensor with the first half of an axis at the even positions, and the second at the odd ones.
/// The reordering sinks to the constants, and folds into them.
Value interleave(RewriterBase &rewriter, Value tensor, int64_t axis) {
  Operation *op = tensor.getDefiningOp();
  Builder g(rewriter, op->getLoc());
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

/// The view of half of the product's columns, from `start` on. Null if there is none.
Value findHalf(Value product, int64_t start) {
  Extents half = extentsOf(product);
  half.back() = shapeOf(product).back() / 2;
  IndexSpace space(product.getContext(), half.bounds());
  Coordinates at = axisVariables(product.getContext(), rankOf(product));
  at.back() = at.back() + start;
  for (Operation *user : product.getUsers())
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

void interleaveGate(RewriterBase &rewriter, Value product) {
  int64_t axis = rankOf(product) - 1, width = shapeOf(product)[axis] / 2;
  if (shapeOf(product)[axis] % (2 * kComponents) != 0 || product.getNumUses() != 2)
    return;
  Values halves = {findHalf(product, 0), findHalf(product, width)};
  if (!halves[0] || !halves[1] || !meetInGate(halves[0], halves[1]))
    return;

  rewriter.setInsertionPointAfterValue(product);
  Value paired = interleave(rewriter, product, axis);
  for (int64_t parity : {0, 1}) {
    Builder g(rewriter, halves[parity].getLoc());
    halves[parity].replaceAllUsesWith(g.slice(paired, axis, parity, width, /*step=*/2));
  }
}

} // namespace pumice::graph
