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

  Product found{.columns = work.domain[work.laneAxis], .depth = definition.reduction};
  for (int64_t axis : llvm::seq(std::ssize(axes)))
    if (axis != work.laneAxis)
      (varies(1, axis) ? found.batchAxes : found.rowAxes).push_back(axis);
  found.batches = product(extentsOf(found.batchAxes, work.domain));
  found.rows = product(extentsOf(found.rowAxes, work.domain));
  found.depth.back() = roundUp(found.depth.back(), kLanes);
  return found;
}

} // namespace

Workload::Workload(graph::GroupOp group)
    : context(group.getContext()), resultShape(shapeOf(group)), domain(resultShape),
      laneAxis(graph::laneAxis(group)) {
  for (Operation &op : *group.getBody()) {
    if (auto reduce = dyn_cast<graph::ReduceOp>(op)) {
      reductions.push_back(reduce);
      reducedAxes = Shape(reduce.getAxes());
      domain = Shape(shapeOf(reduce.getInput()));
    } else if (graph::isAnchor(&op)) {
      anchor = op.getResult(0);
      definition = cast<graph::Computation>(op).define();
      product = findProduct(*this);
    }
  }
  texels = domain;
  for (int64_t axis : llvm::seq(std::ssize(domain))) {
    if (axis == laneAxis)
      texels[axis] = ceilDiv(domain[axis], kLanes);
    else if (domain[axis] > 1)
      rowAxis = axis;
  }
}

int64_t Workload::rowLength() const { return pumice::product(extentsOf(reducedAxes, texels)); }

bool Workload::reducesFloats() const {
  auto isFloat = [](Value value) { return isa<FloatType>(elementTypeOf(value)); };
  return anchor ? isFloat(anchor)
                : llvm::all_of(reductions, [&](graph::ReduceOp op) { return isFloat(op); });
}

Shape extentsOf(ArrayRef<int64_t> axes, ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(axes, [&](int64_t axis) { return shape[axis]; });
}

} // namespace pumice::schedule
