// Operators that create a tensor from attributes and sizes.

#include "../DataSizes.h"
#include "../Formulas/Elements.h"
#include "pumice/Graph/Analysis/Matching.h"

namespace pumice::onnx {
namespace {

Tensor constant(const Node &n) {
  if (auto value = n.attribute<ElementsAttr>("value"))
    return n.g.constant(value);
  if (n.attribute<IntegerAttr>("value_int"))
    return n.g.integer(n.integer("value_int"));
  if (std::optional<Shape> values = n.integers("value_ints"))
    return n.g.integers(*values);
  if (n.attribute<FloatAttr>("value_float"))
    return n.g.scalar(n.g.f32, n.real("value_float", 0));
  if (auto values = n.attribute<DenseF32ArrayAttr>("value_floats"))
    return vectorOf(n.g, values.asArrayRef());
  unsupported("of strings");
}

Tensor constantOfShape(const Node &n) {
  auto value = n.attribute<ElementsAttr>("value");
  Tensor scalar = value ? n.g.reshape(n.g.constant(value), {}) : n.g.scalar(n.g.f32, 0);
  return n.g.broadcast(scalar, n.sizesInput(0));
}

/// Returns an input of Range as an integer, or null if it is a float that may have a fraction. It
/// looks through a cast of an integer to a float.
Tensor wholeNumber(const Node &n, size_t position) {
  Tensor x = n.scalarInput(position);
  if (x.isFloat())
    x = DataSizes(n).scalarsOf(x)[0];
  if (graph::MapOp cast = graph::mapOf(x, Function::Cast);
      cast && !graph::isFloat(cast.getOperand(0)) && x.isFloat())
    x = n.g.wrap(cast.getOperand(0));
  if (!x.isFloat())
    return n.g.cast(x, n.g.i64);
  auto literal = dyn_cast_if_present<FloatAttr>(graph::literalOf(x));
  double real = literal ? literal.getValueAsDouble() : kNaN;
  bool isWhole = real == std::floor(real) && std::abs(real) <= graph::kMaxElements;
  return isWhole ? n.g.integer(static_cast<int64_t>(real)) : Tensor();
}

Extent countIntegers(const Node &n, Tensor start, Tensor end, Tensor step) {
  DataSizes data(n);
  std::optional<Extent> first = data.known(start), last = data.known(end),
                        stride = data.known(step);
  if (stride == Extent(0))
    refuse("it has no end, or too many elements");
  if (!stride || (stride->range().min < 0 && stride->range().max > 0)) {
    n.g.requireAll(logicalNot(equal(step, 0.0)), "its step is 0");
    Tensor span = select(less(step, 0.0), start - end, end - start), size = max(abs(step), 1.0);
    // This is ceil(span / size), in a form whose bound is that of the span.
    return data.readCount(select(less(0.0, span), (span - 1.0) / size + 1.0, 0.0));
  }
  int64_t sign = stride->range().min < 0 ? -1 : 1;
  if (first && last)
    return max(ceilDiv((*last - *first) * sign, *stride * sign), 0);
  Tensor span = sign < 0 ? start - end : first == Extent(0) ? end : end - start;
  Tensor size = n.g.integer(max(*stride * sign, 1));
  return data.readCount(*stride * sign == 1 ? span : (span + size - 1.0) / size);
}

/// Returns ceil(span / step) for the exact quotient, which may lie just above the whole number that
/// it is rounded to, as 0.3f / 0.1f does. Halves of 12 bits have exact products.
Tensor ceilOfQuotient(Tensor span, Tensor step) {
  Tensor count = -floor(-(span / step)), rest = span;
  auto halves = [](Tensor x) {
    Tensor high = fromBits(bitAnd(bitsOf(x), -4096.0));
    return std::array{high, x - high};
  };
  for (Tensor a : halves(count))
    for (Tensor b : halves(step))
      rest = rest - a * b;
  Tensor isShort = select(less(step, 0.0), less(rest, 0.0), less(0.0, rest));
  return count + toF32(isShort);
}

Extent countReals(const Node &n) {
  if (n.isConstant(0) && n.isConstant(1) && n.isConstant(2)) {
    double real = std::ceil((n.realInput(1)[0] - n.realInput(0)[0]) / n.realInput(2)[0]);
    if (std::isnan(real) || real > graph::kMaxElements)
      refuse("it has no end, or too many elements");
    return static_cast<int64_t>(std::max(real, 0.0));
  }
  Tensor span = toF32(n.scalarInput(1) - n.scalarInput(0)), step = toF32(n.scalarInput(2));
  n.g.requireAll(logicalNot(equal(step, 0.0)), "its step is 0");
  auto literal = dyn_cast_if_present<FloatAttr>(graph::literalOf(step));
  bool dividesExactly = literal && literal.getValue().getExactInverse(nullptr);
  Tensor count = dividesExactly ? -floor(-(span / step)) : ceilOfQuotient(span, step);
  return DataSizes(n).readCount(n.g.cast(count, n.g.i64));
}

Tensor range(const Node &n) {
  Tensor start = wholeNumber(n, 0), end = wholeNumber(n, 1), step = wholeNumber(n, 2);
  Extent count = start && end && step ? countIntegers(n, start, end, step) : countReals(n);
  Tensor steps = n.g.cast(n.g.iota(count, n.g.i32), n[0].element());
  bool isIota = start && step && graph::isLiteral(start, 0) && graph::isLiteral(step, 1);
  return isIota ? steps : steps * n[2] + n[0];
}

Rules rules() {
  return {{"Constant", constant}, {"ConstantOfShape", constantOfShape}, {"Range", range}};
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
