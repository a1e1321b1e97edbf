#include "pumice/Graph/Indices/Symbols.h"

namespace pumice {
namespace {

/// The operands of the symbol that is the smaller or the larger of two extents.
Extents operandsOf(Index index, bool isMax) {
  if (!index || !isa<AffineSymbolExpr>(index))
    return {};
  graph::SymbolAttr symbol = graph::lookUpSymbol(index);
  AffineMapAttr operands = isMax ? symbol.getLargest() : symbol.getSmallest();
  return operands ? graph::extentsOf(operands.getValue()) : Extents();
}

/// Whether a <= b in every run. Ranges go first, since a difference with INT64_MAX would overflow.
bool isNeverAbove(const Extent &a, const Extent &b) {
  if (a.range().max <= b.range().min)
    return true;
  return a.range().min <= b.range().max && (b - a).range().min >= 0;
}

/// A sum that is a factor gets parentheses.
std::string spell(Index index, bool isFactor) {
  if (std::optional<int64_t> value = constantOf(index))
    return std::to_string(*value);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(index)) {
    for (bool isMax : {false, true})
      if (Extents both = operandsOf(index, isMax); !both.empty())
        return (isMax ? "max(" : "min(") + both[0].str() + ", " + both[1].str() + ")";
    StringAttr name = graph::lookUpSymbol(index).getName();
    return name ? name.str() : "n" + std::to_string(symbol.getPosition());
  }
  auto binary = cast<AffineBinaryOpExpr>(index);
  AffineExprKind kind = index.getKind();
  if (kind != AffineExprKind::Add) {
    StringRef sign = kind == AffineExprKind::Mul ? "*" : kind == AffineExprKind::Mod ? "%" : "/";
    return llvm::formatv("{0} {1} {2}", spell(binary.getLHS(), true), sign,
                         spell(binary.getRHS(), true));
  }
  std::string sum = spell(binary.getLHS(), false) + " + " + spell(binary.getRHS(), false);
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
  return isFixed() ? std::to_string(number) : spell(expression, /*isFactor=*/false);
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
  // As tensors of integers do, numbers wrap around.
  auto a = static_cast<uint64_t>(number), b = static_cast<uint64_t>(right.number);
  return static_cast<int64_t>(kind == Kind::Add ? a + b : a * b);
}

Extent Extent::extreme(const Extent &other, bool isMax) const {
  for (auto [a, b] : {std::pair(*this, other), std::pair(other, *this)}) {
    // min(b, x) <= b, and a <= max(a, x).
    if (isNeverAbove(a, b) || llvm::is_contained(operandsOf(a.expression, /*isMax=*/false), b) ||
        llvm::is_contained(operandsOf(b.expression, /*isMax=*/true), a))
      return isMax ? b : a;
  }
  auto pick = [&](int64_t a, int64_t b) { return isMax ? std::max(a, b) : std::min(a, b); };
  Interval whole{pick(range().min, other.range().min), pick(range().max, other.range().max)};
  // Symbols are never negative.
  int64_t lift = std::max<int64_t>(-whole.min, 0);
  MLIRContext *context = (isFixed() ? other.expression : expression).getContext();
  return graph::findExtreme((*this + lift).toIndex(context), (other + lift).toIndex(context), isMax,
                            {whole.min + lift, whole.max + lift}) -
         lift;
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
