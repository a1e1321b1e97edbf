#include "pumice/Graph/Indices/Index.h"

#include "pumice/Graph/Indices/Symbols.h"

namespace pumice {

IndexSpace::IndexSpace(MLIRContext *context, ArrayRef<int64_t> extents) : context(context) {
  for (int64_t extent : extents)
    ranges.push_back({0, extent - 1});
}

Index IndexSpace::addVariable(Interval range) {
  ranges.push_back(range);
  return getAffineDimExpr(ranges.size() - 1, context);
}

Interval IndexSpace::range(Index index) const {
  if (std::optional<int64_t> value = constantOf(index))
    return {*value, *value};
  if (auto variable = dyn_cast<AffineDimExpr>(index))
    return ranges[variable.getPosition()];
  if (isa<AffineSymbolExpr>(index)) {
    graph::SymbolAttr symbol = graph::lookUpSymbol(index);
    return {symbol.getMin(), symbol.getMax()};
  }
  auto binary = cast<AffineBinaryOpExpr>(index);
  Interval a = range(binary.getLHS()), b = range(binary.getRHS());
  auto corners = [&](auto apply) {
    auto [min, max] = std::minmax(
        {apply(a.min, b.min), apply(a.min, b.max), apply(a.max, b.min), apply(a.max, b.max)});
    return Interval{min, max};
  };
  // A divisor below 1 counts as 1.
  if (index.getKind() != AffineExprKind::Add && index.getKind() != AffineExprKind::Mul)
    b = {std::max<int64_t>(b.min, 1), std::max<int64_t>(b.max, 1)};
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return corners(std::plus());
  case AffineExprKind::Mul:
    return corners(std::multiplies());
  case AffineExprKind::FloorDiv:
    return corners(floorDiv);
  case AffineExprKind::CeilDiv:
    return corners(ceilDiv);
  default:
    return {0, a.min >= 0 ? std::min(a.max, b.max - 1) : b.max - 1};
  }
}

Coordinates IndexSpace::simplify(ArrayRef<Index> coordinates) const {
  return llvm::map_to_vector(coordinates, [&](Index index) { return simplify(index); });
}

Index IndexSpace::linearize(ArrayRef<Index> coordinates, const Extents &shape) const {
  Index position = constant(0);
  for (auto [coordinate, extent] : llvm::zip_equal(coordinates, shape))
    position = position * extent + coordinate;
  return simplify(position);
}

Coordinates IndexSpace::delinearize(Index position, const Extents &shape) const {
  Coordinates coordinates;
  bool outermost = true;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    Index digit = floorDiv(position, shape.part(axis + 1).count());
    coordinates.push_back(simplify(outermost && extent != 1 ? digit : digit % extent));
    outermost &= extent == 1;
  }
  return coordinates;
}

bool IndexSpace::alwaysHolds(const Bound &bound) const {
  Index index = simplify(bound.index);
  if (range(index).min < 0)
    return false;
  // Simplify the difference, so that symbols on both sides cancel, as in n - 1 < n.
  Index excess = index - bound.extent;
  return range(bound.extent.isFixed() ? excess : simplify(excess)).max < 0;
}

Coordinates axisVariables(MLIRContext *context, int64_t count) {
  return llvm::map_to_vector(llvm::seq(count),
                             [&](int64_t axis) { return getAffineDimExpr(axis, context); });
}

Coordinates compose(ArrayRef<Index> map, ArrayRef<Index> values) {
  return llvm::map_to_vector(map, [&](Index index) { return index.replaceDims(values); });
}

Coordinates substitute(ArrayRef<Index> coordinates, Index variable, Index value) {
  return llvm::map_to_vector(coordinates,
                             [&](Index index) { return index.replace(variable, value); });
}

Bounds substitute(Bounds bounds, Index variable, Index value) {
  for (Bound &bound : bounds)
    bound.index = bound.index.replace(variable, value);
  return bounds;
}

Bounds boundsOf(ArrayRef<Index> coordinates, const Extents &shape) {
  Bounds bounds;
  for (auto [coordinate, extent] : llvm::zip_equal(coordinates, shape))
    bounds.push_back({coordinate, extent});
  return bounds;
}

bool dependsOn(Index index, Index variable) {
  return index.isFunctionOfDim(cast<AffineDimExpr>(variable).getPosition());
}

bool dependsOn(ArrayRef<Index> coordinates, Index variable) {
  return llvm::any_of(coordinates, [&](Index index) { return dependsOn(index, variable); });
}

std::optional<int64_t> constantOf(Index index) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return constant.getValue();
  return std::nullopt;
}

int64_t evaluate(Index index, ArrayRef<int64_t> variables) {
  IndexSpace space(index.getContext());
  Index bounded =
      replaceSymbols(index, [&](Index symbol) { return space.constant(space.range(symbol).max); });
  // Only constants are left, so the range is a single value.
  Index numbers = bounded.replaceDims(getAffineConstantExprs(variables, index.getContext()));
  return space.range(numbers).max;
}

Index replaceSymbols(Index index, function_ref<Index(Index)> replacement) {
  if (isa<AffineSymbolExpr>(index))
    return replacement(index);
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return index;
  Index lhs = replaceSymbols(binary.getLHS(), replacement);
  return getAffineBinaryOpExpr(index.getKind(), lhs, replaceSymbols(binary.getRHS(), replacement));
}

} // namespace pumice
