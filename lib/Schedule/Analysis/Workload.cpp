#include "pumice/Schedule/Analysis/Workload.h"

#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::schedule {
namespace {

/// With more rows, the multiply-adds take longer than the weights, and tiles or matrices win.
constexpr int64_t kMaxVectorRows = 4;

std::optional<Product> findProduct(const Workload &work) {
  const graph::Definition &definition = work.definition;
  if (definition.accesses.size() != 2)
    return std::nullopt;
  Coordinates axes = axisVariables(work.context, std::ssize(work.domain));
  auto varies = [&](size_t operand, int64_t axis) {
    return dependsOn(definition.accesses[operand].coordinates, axes[axis]);
  };
  if (varies(0, work.componentAxis))
    return std::nullopt;

  Product found{.columns = work.domain[work.componentAxis], .depth = work.reduction};
  for (int64_t axis : llvm::seq(std::ssize(axes)))
    if (axis != work.componentAxis)
      (varies(1, axis) ? found.batchAxes : found.rowAxes).push_back(axis);
  found.batches = product(along(found.batchAxes, work.domain));
  found.rows = product(along(found.rowAxes, work.domain));
  found.depth.back() = roundUp(found.depth.back(), kComponents);
  return found;
}

} // namespace

/// Sizes are spread over orders of magnitude, and latency matters most at the small ones. So each
/// symbol counts as a quarter of its bound, and one with a small bound, such as a batch, as 1.
Shape typicalSizes(const Extents &extents, MLIRContext *context) {
  constexpr int64_t kLargestBatch = 16;
  IndexSpace space(context);
  auto typical = [&](Index symbol) {
    if (std::optional<int64_t> stated = graph::lookUpSymbol(symbol).getTypical())
      return space.constant(*stated);
    auto [min, max] = space.range(symbol);
    return space.constant(std::max<int64_t>(min, max <= kLargestBatch ? 1 : max / 4));
  };
  return llvm::map_to_vector(extents, [&](const Extent &extent) {
    return std::max<int64_t>(evaluate(replaceSymbols(extent.toIndex(context), typical), {}), 1);
  });
}

Coordinates Product::resultAt(ArrayRef<Index> batch, ArrayRef<Index> row, Index column) const {
  Coordinates at(batchAxes.size() + rowAxes.size() + 1, column);
  for (auto [axis, coordinate] : llvm::zip_equal(batchAxes, batch))
    at[axis] = coordinate;
  for (auto [axis, coordinate] : llvm::zip_equal(rowAxes, row))
    at[axis] = coordinate;
  return at;
}

Workload::Workload(graph::GroupOp group, Sizes sizes)
    : context(group.getContext()), resultExtents(extentsOf(group)), extents(resultExtents),
      componentAxis(graph::componentAxis(group)), attention(graph::Attention::of(group)) {
  for (auto op : group.getBody()->getOps<graph::Computation>()) {
    std::optional<graph::Role> role = graph::roleOf(op);
    if (role == graph::Role::Anchor && !attention) {
      anchor = op->getResult(0);
      definition = op.define();
    } else if (role == graph::Role::Reduction) {
      reductions.push_back(cast<graph::ReduceOp>(*op));
    } else if (role == graph::Role::Prologue) {
      stages.push_back(op);
    }
  }
  if (!reductions.empty()) {
    reducedAxes = Shape(reductions.back().getAxes());
    extents = extentsOf(reductions.back().getInput());
  }
  if (anchor)
    extents = extentsOf(anchor);
  texelExtents = extents;
  for (int64_t axis : llvm::seq(std::ssize(extents))) {
    if (axis == componentAxis)
      texelExtents[axis] = ceilDiv(extents[axis], kComponents);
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
  multipliesHalves = product && reducesFloats() && !graph::keepsFp32(anchor.getDefiningOp()) &&
                     graph::storageType(group.getResult(), Precision::FP16).isF16();
}

Value Workload::operand(size_t number) const {
  return graph::resolveSource(definition.accesses[number].source);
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

bool hasPlainDepth(const Workload &work) {
  return work.product && work.reductions.empty() && work.reducesFloats() &&
         work.definition.reduction.areFixed() && product(work.reduction) == work.reduction.back();
}

bool isVectorProduct(const Workload &work) {
  if (!hasPlainDepth(work) || work.product->rows > kMaxVectorRows)
    return false;
  Value outer = graph::outerValue(work.operand(1));
  return isQuantized(work) || (outer && graph::isConstant(outer));
}

bool isQuantized(const Workload &work) { return graph::dequantizationBehind(work.operand(1)); }

int64_t termsPerLoad(const Workload &work, Precision precision) {
  constexpr int64_t kLoadBits = 8 * kVectorBytes;
  Value right = work.operand(1);
  if (graph::DequantizeOp dequantization = graph::dequantizationBehind(right))
    return kLoadBits / static_cast<int64_t>(dequantization.getBits());
  Type storage = elementTypeOf(right);
  if (Value outer = graph::outerValue(right))
    storage = Layout::isAssigned(outer) ? Layout::of(outer).getStorage()
                                        : graph::storageType(outer, precision);
  return kLoadBits / storage.getIntOrFloatBitWidth();
}

size_t teamAxisOf(const graph::Attention &attention) {
  return graph::innermostAxis(shapeOf(attention.scores).drop_back());
}

} // namespace pumice::schedule
