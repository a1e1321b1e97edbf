#include "pumice/Graph/Analysis/Ranges.h"

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice::graph {
namespace {

/// Bounds the recursion. An index is seldom this many ops away from what limits it.
constexpr int kMaxDepth = 32;
/// Doubles hold all integers up to this.
constexpr double kLargestExact = 0x1p53;
constexpr ElementRange kAnyFloat{-HUGE_VAL, HUGE_VAL};

ElementRange rangeOfScalar(TypedAttr scalar) {
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return real.getValue().isNaN() ? kAnyFloat
                                   : ElementRange{real.getValueAsDouble(), real.getValueAsDouble()};
  bool isSigned = rangeOfType(scalar.getType()).min < 0;
  double value = cast<IntegerAttr>(scalar).getValue().roundToDouble(isSigned);
  return {value, value};
}

ElementRange join(ElementRange a, ElementRange b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}

/// For an operation that is monotonic in each argument, whose extremes are therefore at the
/// corners. A corner such as 0 * infinity gives no number, and its neighbours bound the results
/// around it.
ElementRange atCorners(ElementRange a, ElementRange b, auto operation) {
  ElementRange range{HUGE_VAL, -HUGE_VAL};
  for (double x : {a.min, a.max})
    for (double y : {b.min, b.max})
      range =
          join(range, std::isnan(operation(x, y)) ? ElementRange{0, 0}
                                                  : ElementRange{operation(x, y), operation(x, y)});
  return range;
}

/// Whether each element of the result is an element of an operand, or its negation.
bool onlyPicks(Operation *op) {
  using enum Function;
  if (auto map = dyn_cast<MapOp>(op))
    return llvm::is_contained({Cast, Neg, Abs, Max, Min, Select}, map.getFunction());
  if (isa<ReduceOp, PoolOp>(op))
    return isExtreme(cast<Computation>(op).define().combiner);
  return isView(op) || isa<ConcatOp, GatherOp>(op);
}

} // namespace

ElementRange rangeOfType(Type type) {
  if (isa<FloatType>(type))
    return kAnyFloat;
  int bits = static_cast<int>(type.getIntOrFloatBitWidth());
  if (type.isUnsignedInteger() || bits == 1)
    return {0, std::ldexp(1, bits) - 1};
  return {-std::ldexp(1, bits - 1), std::ldexp(1, bits - 1) - 1};
}

ElementRange rangeOfFunction(Function function, ArrayRef<ElementRange> arguments, bool isFloat) {
  using enum Function;
  ElementRange a = arguments.front(), b = arguments.back();
  switch (function) {
  case Cast:
    return a;
  case Neg:
    return {-a.max, -a.min};
  case Abs:
    return {std::max({a.min, -a.max, 0.0}), a.peak()};
  case Sqrt:
    return {std::sqrt(std::max(a.min, 0.0)), std::sqrt(std::max(a.max, 0.0))};
  case Exp:
    return {std::exp(a.min), std::exp(a.max)};
  case Erf:
  case Tanh:
  case Sin:
  case Cos:
    return {-1, 1};
  case Floor:
  case Round:
    return {std::floor(a.min), std::ceil(a.max)};
  case Add:
    return atCorners(a, b, std::plus());
  case Sub:
    return atCorners(a, b, std::minus());
  case Mul:
    return atCorners(a, b, std::multiplies());
  case Div:
    if (b.min <= 0 && b.max >= 0)
      return kAnyFloat;
    return atCorners(a, b, [&](double x, double y) { return isFloat ? x / y : std::trunc(x / y); });
  case Max:
    return {std::max(a.min, b.min), std::max(a.max, b.max)};
  case Min:
    return {std::min(a.min, b.min), std::min(a.max, b.max)};
  case Select:
    return join(arguments[1], arguments[2]);
  default:
    return kAnyFloat;
  }
}

ElementRange Ranges::find(Value tensor, int depth) {
  if (auto found = known.find(tensor); found != known.end())
    return found->second;
  if (!tensor.getDefiningOp() || depth == kMaxDepth || sizeOf(tensor) == 0)
    return fit(kAnyFloat, elementTypeOf(tensor));
  ElementRange range = fit(compute(tensor, depth + 1), elementTypeOf(tensor));
  return known[tensor] = range;
}

ElementRange Ranges::fit(ElementRange range, Type type) const {
  // Integers wrap around at the ends of their type.
  ElementRange whole = rangeOfType(type);
  return range.liesWithin(whole.min, whole.max) ? range : whole;
}

ElementRange Ranges::compute(Value tensor, int depth) {
  Operation *op = tensor.getDefiningOp();
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    auto [least, most] = extremesOf(constant);
    return least <= most ? ElementRange{least, most} : kAnyFloat;
  }
  if (auto weight = dyn_cast<WeightOp>(op))
    return find(weight.getRoot(), depth);
  auto computation = dyn_cast<Computation>(op);
  if (!computation || isa<QuantizeOp, DequantizeOp>(op))
    return kAnyFloat;
  Definition definition = computation.define();
  if (!definition.reduction.empty() && !isExtreme(definition.combiner))
    return kAnyFloat;

  SmallVector<ElementRange> parts;
  for (Index index : definition.indices) {
    auto [min, max] = IndexSpace(op->getContext(), shapeOf(op->getResult(0))).range(index);
    parts.push_back({static_cast<double>(min), static_cast<double>(max)});
  }
  for (const Access &access : definition.accesses)
    parts.push_back(find(access.source, depth));
  if (auto map = dyn_cast<MapOp>(op)) {
    bool isFloat = isa<FloatType>(elementTypeOf(map));
    // NaN may become any integer, and doubles would round in arithmetic on huge integers.
    using enum Function;
    bool isArithmetic = !llvm::is_contained({Cast, Max, Min, Select}, map.getFunction());
    auto isHuge = [](ElementRange part) { return part.peak() > kLargestExact; };
    if (!isFloat && (isa<FloatType>(elementTypeOf(map.getInputs().back())) ||
                     (isArithmetic && llvm::any_of(parts, isHuge))))
      return kAnyFloat;
    return rangeOfFunction(map.getFunction(), parts, isFloat);
  }
  // A concatenation's padding never shows, and a reduction over no elements gives its identity.
  if (TypedAttr fill = definition.accesses.empty() ? nullptr : definition.accesses[0].fill;
      fill && !isa<ConcatOp>(op))
    parts.push_back(rangeOfScalar(fill));
  if (definition.reduction.count().range().min == 0)
    parts.push_back(
        rangeOfScalar(identityOf(definition.combiner, elementTypeOf(op->getResult(0)))));
  return std::reduce(parts.begin(), parts.end(), parts.front(), join);
}

bool fitsHalf(Value inside) {
  auto isSmall = [](TypedAttr scalar) {
    ElementRange range = rangeOfScalar(scalar);
    return std::isinf(range.peak()) || range.peak() <= kLargestHalf;
  };
  Ranges ranges;
  llvm::SetVector<Value> sources;
  sources.insert(inside);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next], outer = outerValue(source);
    if (ranges.of(source).peak() <= kLargestHalf ||
        (outer && Layout::of(outer).getStorage().isF16()))
      continue;
    if (TypedAttr literal = literalOf(source); literal && isSmall(literal))
      continue;
    if (outer || !onlyPicks(source.getDefiningOp()))
      return false;
    for (const Access &access : source.getDefiningOp<Computation>().define().accesses) {
      if (access.fill && !isSmall(access.fill))
        return false;
      sources.insert(access.source);
    }
  }
  return true;
}

} // namespace pumice::graph
