#include "Formulas.h"

namespace pumice::onnx {
namespace {

constexpr double kInfinityBits = 0x7f800000;

Tensor magnitudeBits(Tensor x) {
  graph::Builder &g = x.getBuilder();
  return bitAnd(g.bitcast(toF32(floats(x)), g.i32), double{0x7fffffff});
}

} // namespace

Tensor floats(Tensor x) {
  if (!x.isFloat())
    refuse("it takes floating-point numbers, not integers or booleans");
  return x;
}

Tensor inF32(Tensor x, function_ref<Tensor(Tensor)> formula) {
  return x.getBuilder().cast(formula(toF32(floats(x))), x.element());
}

std::pair<Tensor, Tensor> alike(Tensor a, Tensor b) {
  if (graph::isConstant(a) && graph::isConstant(b))
    return {a, b};
  auto spread = [](Tensor x, Tensor other) {
    return graph::literalOf(x) ? x : x.getBuilder().broadcast(x, other.extents());
  };
  return {spread(a, b), spread(b, a)};
}

Tensor shaped(Tensor x, const Extents &extents, const Twine &what) {
  if (x.extents() == extents)
    return x;
  std::string complaint =
      (what + " has the shape " + x.extents().str() + ", but needs " + extents.str()).str();
  if (x.rank() != std::ssize(extents))
    refuse(complaint);
  graph::Builder &g = x.getBuilder();
  for (auto [actual, wanted] : llvm::zip_equal(x.extents(), extents))
    g.require(isEqual(actual, wanted), complaint);
  return g.view(x, extents, g.axes(x.rank()));
}

Tensor ranked(Tensor x, int64_t rank, const Twine &what) {
  if (x.rank() != rank)
    refuse(what + " has the shape " + x.extents().str() + ", but needs " + Twine(rank) + " axes");
  return x;
}

Tensor isNaN(Tensor x) { return less(kInfinityBits, magnitudeBits(x)); }
Tensor isInfinite(Tensor x) { return equal(magnitudeBits(x), kInfinityBits); }

Tensor polynomial(Tensor x, ArrayRef<double> coefficients) {
  Tensor total = x * coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_front().drop_back()))
    total = (total + coefficient) * x;
  return total + coefficients.front();
}

// Here and below, a series ends where the next term is under 1e-7 of the result.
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

Tensor positions(Tensor x, int64_t axis) {
  graph::Builder &g = x.getBuilder();
  return g.index(x.extents(), g.axes(x.rank())[axis], g.i32);
}

} // namespace pumice::onnx
