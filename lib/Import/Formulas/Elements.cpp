#include "Elements.h"

#include "pumice/Graph/Analysis/Ranges.h"
#include "pumice/Graph/Constants/Constants.h"

namespace pumice::onnx {

Tensor inF32(Tensor x, function_ref<Tensor(Tensor)> formula) {
  return x.getBuilder().cast(formula(toF32(floats(x))), x.element());
}

Tensor foldDoubles(Tensor a, Tensor b, function_ref<double(double, double)> function) {
  if (!isDouble(a) || !isDouble(b) || !graph::isConstant(a) || !graph::isConstant(b))
    return {};
  graph::Builder &g = a.getBuilder();
  DenseElementsAttr first = graph::evaluateConstant(g.broadcast(a, b.extents()));
  DenseElementsAttr second = graph::evaluateConstant(g.broadcast(b, a.extents()));
  SmallVector<double> results;
  for (auto [x, y] : llvm::zip_equal(first.getValues<double>(), second.getValues<double>()))
    results.push_back(function(x, y));
  return g.constant(DenseElementsAttr::get(first.getType(), ArrayRef(results)));
}

std::pair<Tensor, Tensor> broadcastTogether(Tensor a, Tensor b) {
  if (graph::isConstant(a) && graph::isConstant(b))
    return {a, b};
  auto spread = [](Tensor x, Tensor other) {
    return graph::literalOf(x) ? x : x.getBuilder().broadcast(x, other.extents());
  };
  return {spread(a, b), spread(b, a)};
}

Tensor magnitudeBits(Tensor x) { return bitAnd(bitsOf(toF32(floats(x))), kMagnitudeMask); }

Tensor isNaN(Tensor x) {
  return isDouble(x) ? logicalNot(equal(x, x)) : less(kInfinityBits, magnitudeBits(x));
}

Tensor isInfinite(Tensor x) {
  return isDouble(x) ? equal(abs(x), kInfinity) : equal(magnitudeBits(x), kInfinityBits);
}

Tensor saturate(Tensor x, Type type) {
  auto [least, most] = graph::rangeOfType(type);
  return x.getBuilder().cast(clamp(x, least, most), type);
}

Tensor polynomial(Tensor x, ArrayRef<double> coefficients) {
  Tensor total = x * coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_front().drop_back()))
    total = (total + coefficient) * x;
  return total + coefficients.front();
}

// In this function and the next, the series stops where the next term is below 1e-7 of the result.
Tensor expMinusOne(Tensor x) {
  Tensor series = x * polynomial(x, {1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720});
  return select(less(abs(x), 0.25), series, exp(x) - 1.0);
}

// log(1 + x) = 2 atanh(x / (2 + x))
Tensor logOfOnePlus(Tensor x) {
  Tensor ratio = x / (x + 2.0);
  Tensor series = ratio * polynomial(ratio * ratio, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  return select(less(x, 0.5), series, log(x + 1.0));
}

} // namespace pumice::onnx
