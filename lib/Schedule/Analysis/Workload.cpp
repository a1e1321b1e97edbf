#include "pumice/Schedule/Analysis/Workload.h"

#include "pumice/Graph/Analysis/Experts.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::schedule {

/// Sizes are spread over orders of magnitude, and latency matters most at the small ones. So each
/// symbol counts as a quarter of its bound, and one with a small bound, such as a batch, as 1.
Shape typicalSizes(const Extents &extents, MLIRContext *context) {
  constexpr int64_t kLargestBatch = 16;
  IndexSpace space(context);
  auto typical = [&](Index symbol) {
    if (std::optional<int64_t> stated = graph::lookUpSymbol(symbol).getTypical())
      return space.constant(*stated);
    auto [min, max] = space.range(symbol);
    return space.constant(std::max<int64_t>(
        min,
        max * graph::lookUpSymbol(symbol).getUnit().value_or(1) <= kLargestBatch ? 1 : max / 4));
  };
  return llvm::map_to_vector(extents, [&](const Extent &extent) {
    return std::max<int64_t>(evaluate(replaceSymbols(extent.toIndex(context), typical), {}), 1);
  });
}

Workload::Workload(graph::GroupOp group, Sizes sizes)
    : context(group.getContext()), resultExtents(extentsOf(group)), extents(resultExtents),
      componentAxis(graph::componentAxis(group)), attention(graph::Attention::of(group)),
      group(group) {
  for (auto op : group.getBody()->getOps<graph::Computation>()) {
    std::optional<graph::Role> role = graph::roleOf(op);
    if (role == graph::Role::Anchor && !attention) {
      anchor = op->getResult(0);
      definition = op.define();
    } else if (role == graph::Role::Reduction) {
      reductions.push_back(cast<graph::ReduceOp>(*op));
    } else if (role == graph::Role::Prologue) {
      prologue.push_back(op);
    }
  }
  if (!reductions.empty()) {
    reducedAxes = Shape(reductions.back().getAxes());
    extents = extentsOf(reductions.back().getInput());
  }
  if (anchor)
    extents = extentsOf(anchor);
  vec4Extents = extents;
  for (int64_t axis : llvm::seq(std::ssize(extents))) {
    if (axis == componentAxis)
      vec4Extents[axis] = ceilDiv(extents[axis], kComponents);
    else if (extents[axis].bound() > 1)
      rowAxis = axis;
  }
  auto numbers = [&](const Extents &all) {
    return sizes == Sizes::Bounds ? all.bounds() : typicalSizes(all, context);
  };
  domain = numbers(extents);
  vec4s = numbers(vec4Extents);
  reduction = numbers(definition.reduction);
  if (group.getKind() == graph::GroupKind::Contraction)
    contraction = Contraction::of(anchor.getDefiningOp<graph::Computation>(), domain, reduction,
                                  componentAxis);
  allowsHalfSums = contraction && operandTypeOf(anchor.getDefiningOp(), Precision::FP16).isF16() &&
                   graph::storageType(group.getResult(), Precision::FP16).isF16();
}

Value Workload::operand(size_t number) const {
  return graph::skipExpertChoice(graph::resolveSource(definition.accesses[number].source));
}

bool Workload::isAlongK(size_t operand) const {
  const graph::Access &access = definition.accesses[operand];
  Index innermost = getAffineDimExpr(domain.size() + reduction.size() - 1, context);
  return contraction->packing > 1 ||
         dependsOn(access.coordinates[graph::contiguousAxis(access.source)], innermost);
}

int64_t Workload::rowLength() const { return product(along(reducedAxes, vec4s)); }

bool Workload::reducesWords() const {
  return llvm::none_of(reductions, [](graph::ReduceOp op) {
    return elementTypeOf(op).isInteger(1) || elementTypeOf(op).isInteger(64);
  });
}

bool Workload::reducesFloats() const {
  return anchor ? graph::isFloat(anchor)
                : llvm::all_of(reductions, [](graph::ReduceOp op) { return graph::isFloat(op); });
}

bool hasFixedK(const Workload &work) {
  return work.contraction && work.contraction->groups == 1 &&
         work.contraction->accumulatorType.isF32() && work.definition.reduction.areFixed() &&
         product(work.reduction) == work.reduction.back();
}

bool isVectorProduct(const Workload &work) {
  return hasFixedK(work) && work.contraction->m <= kMaxVectorRows &&
         (isQuantized(work) || graph::outerConstant(work.operand(1)));
}

bool isQuantized(const Workload &work) { return graph::dequantizationBehind(work.operand(1)); }

int64_t elementsPerLoad(const Workload &work, Precision precision) {
  constexpr int64_t kLoadBits = 8 * kVectorBytes;
  Value right = work.operand(1);
  if (graph::DequantizeOp dequantization = graph::dequantizationBehind(right))
    return kLoadBits / graph::Packing(dequantization).lowBits;
  Type storage = elementTypeOf(right);
  if (Value outer = graph::outerValue(right))
    storage = Layout::isAssigned(outer) ? Layout::of(outer).getStorage()
                                        : graph::storageType(outer, precision);
  return kLoadBits / storage.getIntOrFloatBitWidth();
}

Shape partialShape(const Workload &work, int64_t splits) {
  Extents extents = extentsOf(work.attention ? work.attention->output->getResult(0) : work.anchor);
  if (auto most = work.group->getParentOp()->getAttrOfType<AffineMapAttr>(kMostRows)) {
    Extents limit = graph::extentsOf(most.getValue());
    std::ranges::replace(extents, limit[0], limit[1]);
  }
  Shape shape = extents.bounds();
  shape.insert(shape.begin(), splits);
  shape.back() += work.attention ? kComponents : 0;
  return shape;
}

Layout partialLayout(const Workload &work, int64_t splits) {
  Shape shape = partialShape(work, splits);
  if (work.attention)
    return Layout::packedAlong(shape, Float32Type::get(work.context), std::ssize(shape) - 1);
  return Layout::packedAlong(shape, work.contraction->accumulatorType, work.componentAxis + 1);
}

size_t teamAxisOf(const graph::Attention &attention) {
  return graph::innermostAxis(shapeOf(attention.scores).drop_back());
}

bool sharesKeys(const graph::Attention &attention, size_t axis, int64_t rows) {
  Shape domain(shapeOf(attention.scores));
  IndexSpace space(attention.scores.getContext());
  Coordinates row;
  for (int64_t size : ArrayRef(domain).drop_back())
    row.push_back(space.addVariable({0, size - 1}));
  Index own = space.addVariable({0, rows - 1});
  row[axis] = space.addVariable({0, ceilDiv(domain[axis], rows) - 1}) * rows + own;
  auto varies = [&](ArrayRef<Index> coordinates) {
    return dependsOn(space.simplify(coordinates), own);
  };
  for (graph::MatMulOp op : {attention.queryKey, attention.output}) {
    Coordinates point = row;
    point.push_back(space.addVariable({0, shapeOf(op).back() - 1}));
    point.push_back(space.addVariable({0, shapeOf(op->getOperand(0)).back() - 1}));
    if (varies(graph::resolveAccess(op.define().accesses[1], point, &space).coordinates))
      return false;
  }
  std::optional<graph::CausalBound> bound = graph::CausalBound::of(attention);
  return !bound || !varies(compose(bound->batchCoordinates, row));
}

int64_t countInterleavedHeads(const graph::Attention &attention) {
  Extents batch = attention.batch();
  if (batch.empty() || !batch.back().isFixed())
    return 1;
  int64_t heads = std::min(batch.back().bound(), kFragmentSide);
  while (heads > 1 &&
         (batch.back().bound() % heads != 0 || !sharesKeys(attention, batch.size() - 1, heads)))
    --heads;
  return heads;
}

} // namespace pumice::schedule
