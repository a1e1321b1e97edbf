#include "pumice/Schedule/Analysis/Contraction.h"

#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice::schedule {

std::optional<Contraction> Contraction::of(graph::Computation anchor, ArrayRef<int64_t> domain,
                                           ArrayRef<int64_t> reduction, int64_t nAxis) {
  graph::Definition definition = anchor.define();
  Coordinates axes = axisVariables(anchor.getContext(), std::ssize(domain));
  auto varies = [&](size_t operand, int64_t axis) {
    return dependsOn(definition.accesses[operand].coordinates, axes[axis]);
  };
  Contraction found{.n = domain[nAxis], .k = Shape(reduction)};
  if (varies(0, nAxis)) {
    auto conv = dyn_cast<graph::ConvOp>(*anchor);
    if (!conv || nAxis != 1 || reduction.back() == 1)
      return std::nullopt;
    found.groups = shapeOf(conv.getInput())[1] / reduction.back();
    found.n /= found.groups;
    if (found.n % kComponents != 0)
      return std::nullopt;
  }
  if (definition.body == graph::Function::Dot || definition.body == graph::Function::SignedDot)
    found.packing = 4;
  for (int64_t axis : llvm::seq(std::ssize(axes)))
    if (axis != nAxis)
      (varies(1, axis) ? found.batchAxes : found.mAxes).push_back(axis);
  found.batch = product(along(found.batchAxes, Shape(domain)));
  found.m = product(along(found.mAxes, Shape(domain)));
  found.k.back() = roundUp(found.k.back(), kComponents);
  found.accumulatorType = graph::storageType(elementTypeOf(anchor->getResult(0)), Precision::FP32);
  return found;
}

int64_t Contraction::perVector() const { return packing > 1 ? kComponents : kHalvesPerVector; }

Coordinates Contraction::resultAt(ArrayRef<Index> inBatch, ArrayRef<Index> inM, Index inN) const {
  Coordinates at(batchAxes.size() + mAxes.size() + 1, inN);
  for (auto [axis, coordinate] : llvm::zip_equal(batchAxes, inBatch))
    at[axis] = coordinate;
  for (auto [axis, coordinate] : llvm::zip_equal(mAxes, inM))
    at[axis] = coordinate;
  return at;
}

Type operandTypeOf(Operation *contraction, Precision precision) {
  return graph::storageType(elementTypeOf(contraction->getResult(0)),
                            graph::keepsFp32(contraction) ? Precision::FP32 : precision);
}

} // namespace pumice::schedule
