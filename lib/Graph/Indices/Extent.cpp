#include "pumice/Graph/Indices/Symbols.h"

namespace pumice {
namespace {

/// Returns the two operands of `index` if it is a max symbol (with `isMax`) or a min symbol
/// (without). Otherwise returns an empty list.
Extents operandsOf(Index index, bool isMax) {
  if (!index || !isa<AffineSymbolExpr>(index))
    return {};
  graph::SymbolAttr symbol = graph::lookUpSymbol(index);
  AffineMapAttr operands = isMax ? symbol.getLargest() : symbol.getSmallest();
  return operands ? graph::extentsOf(operands.getValue()) : Extents();
}

/// Returns whether a <= b provably holds in every run. It compares the ranges first, because
/// subtracting an extent such as INT64_MAX could overflow.
bool isNeverAbove(const Extent &a, const Extent &b) {
  if (a.range().max <= b.range().min)
    return true;
  return a.range().min <= b.range().max && (b - a).range().min >= 0;
}

/// Formats `index` for messages. With `isFactor`, a sum gets parentheses.
std::string toString(Index index, bool isFactor) {
  if (std::optional<int64_t> value = constantOf(index))
    return std::to_string(*value);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(index)) {
    for (bool isMax : {false, true})
      if (Extents both = operandsOf(index, isMax); !both.empty())
        return (isMax ? "max(" : "min(") + both[0].str() + ", " + both[1].str() + ")";
    StringAttr name = graph::lookUpSymbol(index).getName();
    if (std::optional<int64_t> unit = graph::lookUpSymbol(index).getUnit())
      return name.str() + " / " + std::to_string(*unit);
    return name ? name.str() : "n" + std::to_string(symbol.getPosition());
  }
  auto binary = cast<AffineBinaryOpExpr>(index);
  AffineExprKind kind = index.getKind();
  if (kind == AffineExprKind::Mul && isa<AffineSymbolExpr>(binary.getLHS())) {
    graph::SymbolAttr symbol = graph::lookUpSymbol(binary.getLHS());
    if (symbol.getUnit() && symbol.getUnit() == constantOf(binary.getRHS()))
      return symbol.getName().str();
  }
  if (kind != AffineExprKind::Add) {
    StringRef sign = kind == AffineExprKind::Mul ? "*" : kind == AffineExprKind::Mod ? "%" : "/";
    return llvm::formatv("{0} {1} {2}", toString(binary.getLHS(), true), sign,
                         toString(binary.getRHS(), true));
  }
  std::string sum = toString(binary.getLHS(), false) + " + " + toString(binary.getRHS(), false);
  return isFactor ? "(" + sum + ")" : sum;
}

} // namespace

Extent::Extent(Index index) {
  index = IndexSpace(index.getContext()).simplify(index);
  if (std::optional<int64_t> value = constantOf(index))
    number = *value;
  else
    expression = index;
}

Interval Extent::range() const {
  return isFixed() ? Interval{number, number}
                   : IndexSpace(expression.getContext()).range(expression);
}

Index Extent::toIndex(MLIRContext *context) const {
  return isFixed() ? getAffineConstantExpr(number, context) : expression;
}

std::string Extent::str() const {
  return isFixed() ? std::to_string(number) : toString(expression, /*isFactor=*/false);
}

Extent Extent::with(Kind kind, const Extent &other) const {
  bool divides = kind != Kind::Add && kind != Kind::Mul;
  Extent right = divides && other.bound() < 1 ? 1 : other;
  if (!isFixed() || !right.isFixed()) {
    MLIRContext *context = (isFixed() ? right.expression : expression).getContext();
    return Extent(getAffineBinaryOpExpr(kind, toIndex(context), right.toIndex(context)));
  }
  if (divides)
    return kind == Kind::Mod ? llvm::mod(number, right.number)
                             : llvm::divideFloorSigned(number, right.number);
  // Constants wrap around on overflow, as integer tensors do.
  auto a = static_cast<uint64_t>(number), b = static_cast<uint64_t>(right.number);
  return static_cast<int64_t>(kind == Kind::Add ? a + b : a * b);
}

Extent Extent::extreme(const Extent &other, bool isMax) const {
  for (auto [a, b] : {std::pair(*this, other), std::pair(other, *this)}) {
    // No new symbol is needed if the order is known, which includes min(b, x) <= b and a <= max(a,
    // x).
    if (isNeverAbove(a, b) || llvm::is_contained(operandsOf(a.expression, /*isMax=*/false), b) ||
        llvm::is_contained(operandsOf(b.expression, /*isMax=*/true), a))
      return isMax ? b : a;
  }
  auto pick = [&](int64_t a, int64_t b) { return isMax ? std::max(a, b) : std::min(a, b); };
  Interval whole{pick(range().min, other.range().min), pick(range().max, other.range().max)};
  // Symbols are never negative, so shift both operands up, and shift the result back down.
  int64_t shift = std::max<int64_t>(-whole.min, 0);
  MLIRContext *context = (isFixed() ? other.expression : expression).getContext();
  return graph::findExtreme((*this + shift).toIndex(context), (other + shift).toIndex(context),
                            isMax, {whole.min + shift, whole.max + shift}) -
         shift;
}

Extent Extent::isBelow(const Extent &other) const {
  if (range().max < other.range().min)
    return 1;
  if (min(*this, other) == other)
    return 0;
  return min(max(other - *this, 0), 1);
}

Extent Extent::isSameAs(const Extent &other) const {
  return 1 - max(isBelow(other), other.isBelow(*this));
}

Extents Extents::part(size_t first, size_t end) const {
  return ArrayRef<Extent>(*this).take_front(end).drop_front(first);
}

Extents Extents::with(int64_t axis, const Extent &extent) const {
  Extents copy = *this;
  (axis < 0 ? copy.end() : copy.begin())[axis] = extent;
  return copy;
}

Extent Extents::count() const {
  return std::accumulate(begin(), end(), Extent(1), std::multiplies());
}

bool Extents::areFixed() const { return std::ranges::all_of(*this, &Extent::isFixed); }

Shape Extents::bounds() const {
  return llvm::map_to_vector(*this, [](const Extent &extent) { return extent.bound(); });
}

std::string Extents::str() const {
  auto parts = llvm::map_range(*this, [](const Extent &extent) { return extent.str(); });
  return "[" + llvm::join(llvm::to_vector(parts), ", ") + "]";
}

Extents extentsOf(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (auto varying =
          tensor ? dyn_cast_if_present<graph::ExtentsAttr>(tensor.getEncoding()) : nullptr)
    return graph::extentsOf(varying.getMap().getValue());
  return cast<ShapedType>(type).getShape();
}

RankedTensorType tensorType(const Extents &extents, Type element) {
  MLIRContext *context = element.getContext();
  Attribute encoding;
  if (!extents.areFixed())
    encoding = graph::ExtentsAttr::get(context, graph::toAttr(extents, context), {});
  return RankedTensorType::get(extents.bounds(), element, encoding);
}

} // namespace pumice
