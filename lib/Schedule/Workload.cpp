#include "Workload.h"

namespace pumice::schedule {
namespace {

std::optional<Product> findProduct(const Workload &work) {
  const graph::Definition &definition = work.definition;
  if (definition.accesses.size() != 2)
    return std::nullopt;
  Coordinates axes = axisVariables(work.context, std::ssize(work.domain));
  auto varies = [&](size_t operand, int64_t axis) {
    return dependsOn(definition.accesses[operand].coordinates, axes[axis]);
  };
  if (varies(0, work.laneAxis))
    return std::nullopt;

  Product found{.columns = work.domain[work.laneAxis], .depth = work.reduction};
  for (int64_t axis : llvm::seq(std::ssize(axes)))
    if (axis != work.laneAxis)
      (varies(1, axis) ? found.batchAxes : found.rowAxes).push_back(axis);
  found.batches = product(along(found.batchAxes, work.domain));
  found.rows = product(along(found.rowAxes, work.domain));
  found.depth.back() = roundUp(found.depth.back(), kLanes);
  return found;
}

} // namespace

/// Sizes are spread over orders of magnitude, and latency matters most at the small ones. So each
/// symbol counts as a quarter of its bound, and one with a small bound, such as a batch, as 1.
Shape typicalSizes(const Extents &extents, MLIRContext *context) {
  constexpr int64_t kLargestBatch = 16;
  IndexSpace space(context);
  auto typical = [&](Index symbol) {
    auto [min, max] = space.range(symbol);
    return space.constant(std::max<int64_t>(min, max <= kLargestBatch ? 1 : max / 4));
  };
  return llvm::map_to_vector(extents, [&](const Extent &extent) {
    return std::max<int64_t>(evaluate(replaceSymbols(extent.toIndex(context), typical), {}), 1);
  });
}

Workload::Workload(graph::GroupOp group, Sizes sizes)
    : context(group.getContext()), resultExtents(extentsOf(group)), extents(resultExtents),
      laneAxis(graph::laneAxis(group)) {
  for (Operation &op : *group.getBody()) {
    if (auto reduce = dyn_cast<graph::ReduceOp>(op)) {
      reductions.push_back(reduce);
      reducedAxes = Shape(reduce.getAxes());
      extents = extentsOf(reduce.getInput());
    } else if (graph::isAnchor(&op)) {
      anchor = op.getResult(0);
      definition = cast<graph::Computation>(op).define();
    }
  }
  texelExtents = extents;
  for (int64_t axis : llvm::seq(std::ssize(extents))) {
    if (axis == laneAxis)
      texelExtents[axis] = ceilDiv(extents[axis], kLanes);
    else if (extents[axis].bound() > 1)
      rowAxis = axis;
  }
  auto numbers = [&](const Extents &all) {
    return sizes == Sizes::Bounds ? all.bounds() : typicalSizes(all, context);
  };
  domain = numbers(extents);
  texels = numbers(texelExtents);
  reduction = numbers(definition.reduction);
  product = findProduct(*this);
  multipliesHalves = product && reducesFloats() && !graph::isKeptInFp32(anchor.getLoc()) &&
                     graph::storageType(group.getResult(), Precision::FP16).isF16();
}

int64_t Workload::rowLength() const { return pumice::product(along(reducedAxes, texels)); }

bool Workload::reducesWords() const {
  return llvm::none_of(reductions, [](graph::ReduceOp op) {
    return elementTypeOf(op).isInteger(1) || elementTypeOf(op).isInteger(64);
  });
}

bool Workload::reducesFloats() const {
  auto isFloat = [](Value value) { return isa<FloatType>(elementTypeOf(value)); };
  return anchor ? isFloat(anchor)
                : llvm::all_of(reductions, [&](graph::ReduceOp op) { return isFloat(op); });
}

} // namespace pumice::schedule
