// Operators that create a tensor from attributes and sizes.

#include "../Node.h"
#include "pumice/Graph/Constants/Constants.h"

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
    return n.g.constant(DenseElementsAttr::get(RankedTensorType::get({values.size()}, n.g.f32),
                                               values.asArrayRef()));
  unsupported("of strings");
}

Tensor constantOfShape(const Node &n) {
  auto value = n.attribute<ElementsAttr>("value");
  Tensor scalar = value ? n.g.reshape(n.g.constant(value), {}) : n.g.scalar(n.g.f32, 0);
  return n.g.broadcast(scalar, n.sizesInput(0));
}

/// Returns an input of Range as an extent, or nothing if it is a float with a fraction. It looks
/// through a cast of a size to a float.
std::optional<Extent> wholeNumber(const Node &n, size_t position) {
  if (!n.scalarInput(position).isFloat())
    return n.sizesInput(position)[0];
  auto cast = n[position].getDefiningOp<graph::MapOp>();
  if (cast && cast.getFunction() == Function::Cast)
    if (std::optional<Extents> sizes = graph::sizesOf(cast.getOperand(0)))
      return sizes->front();
  double real = n.realInput(position)[0];
  bool isWhole = real == std::floor(real) && std::abs(real) <= graph::kMaxElements;
  return isWhole ? std::optional<Extent>(static_cast<int64_t>(real)) : std::nullopt;
}

Tensor range(const Node &n) {
  std::optional<Extent> start = wholeNumber(n, 0), end = wholeNumber(n, 1),
                        step = wholeNumber(n, 2);
  Extent count;
  if (start && end && step && step != Extent(0)) {
    int64_t sign = step->bound() < 0 ? -1 : 1;
    count = ceilDiv((*end - *start) * sign, *step * sign);
  } else {
    double real = std::ceil((n.realInput(1)[0] - n.realInput(0)[0]) / n.realInput(2)[0]);
    if (std::isnan(real) || real > graph::kMaxElements)
      refuse("it has no end, or too many elements");
    count = static_cast<int64_t>(std::max(real, 0.0));
  }
  Tensor steps = n.g.cast(n.g.iota(max(count, 0), n.g.i32), n[0].element());
  return start == Extent(0) && step == Extent(1) ? steps : steps * n[2] + n[0];
}

Rules rules() {
  return {{"Constant", constant}, {"ConstantOfShape", constantOfShape}, {"Range", range}};
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
