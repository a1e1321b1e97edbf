// Mod and Pow. Remainders and powers of integers have exact answers, which a GPU's floating-point
// instructions would miss, so they are computed in integers.

#include "../Formulas/Elements.h"
#include "../Node.h"
#include "pumice/Graph/Constants/Constants.h"

namespace pumice::onnx {
namespace {

/// Whole exponents up to this become repeated multiplications. A larger one overflows for every
/// integer base but 0, 1 and -1.
constexpr int64_t kMaxMultipliedPower = 64;

/// The magnitude of a finite f32 is significand * 2^(exponent - 150).
struct FloatParts {
  explicit FloatParts(Tensor x)
      : magnitude(magnitudeBits(x)), exponent(max(shiftRight(magnitude, 23.0), 1.0)),
        significand(magnitude - (exponent - 1.0) * kLeadingBit) {}

  Tensor magnitude, exponent, significand;
};

/// Computes C's fmod exactly, from (a * 2^i) mod (b * 2^j) = (a * 2^(i - j) mod b) * 2^j. The
/// factor 2^(i - j) mod b comes from modular exponentiation by squaring.
Tensor floatRemainder(Tensor x, Tensor y) {
  FloatParts a(x), b(y);
  Tensor modulus = b.significand, inverse = 1.0 / toF32(modulus);
  // Computes u * v mod modulus. The product wraps around in 32 bits, but so does the multiple of
  // the modulus that is subtracted. Their true difference is small, so it comes out right.
  auto multiply = [&](Tensor u, Tensor v) {
    return remainder(u * v - toI32(toF32(u) * toF32(v) * inverse) * modulus, modulus);
  };
  Tensor gap = max(a.exponent - b.exponent, 0.0);
  Tensor power = remainder(shiftLeft(1.0, shiftRight(gap, 4.0)), modulus);
  for (double bit : {3, 2, 1, 0})
    power = multiply(power, shiftLeft(power, bitAnd(shiftRight(gap, bit), 1.0)));
  Tensor rest = multiply(power, a.significand);
  rest = select(less(rest, 0.0), rest + modulus, rest);

  Tensor size = toF32(rest) * (1 / kLeadingBit) * fromBits(b.exponent * kLeadingBit);
  Tensor result = select(less(a.magnitude, b.magnitude), x, select(less(x, 0.0), -size, size));
  Tensor isUndefined = max(equal(a.exponent, 255.0), max(isNaN(y), equal(b.magnitude, 0.0)));
  return select(isUndefined, kNaN, result);
}

/// If both operands are sizes, returns their remainders as extents, which later shapes can use.
std::optional<Tensor> sizeRemainder(Tensor a, Tensor b) {
  graph::Builder &g = a.getBuilder();
  if (graph::isConstant(a) || a.element() != b.element())
    return std::nullopt;
  Tensor spread = g.broadcast(a, b.extents());
  std::optional<Extents> sizes = graph::sizesOf(spread);
  std::optional<Extents> divisors = graph::sizesOf(g.broadcast(b, a.extents()));
  if (!sizes || !divisors)
    return std::nullopt;
  for (auto [size, divisor] : llvm::zip_equal(*sizes, *divisors)) {
    if (divisor.range().min < 1)
      return std::nullopt;
    size = size % divisor;
  }
  return g.cast(g.reshape(g.integers(*sizes), spread.extents()), a.element());
}

/// Turns the remainder of a truncated division into that of a floored one.
Tensor withSignOfDivisor(Tensor rest, Tensor divisor) {
  Tensor hasWrongSign = select(less(divisor, 0.0), less(0.0, rest), less(rest, 0.0));
  return select(hasWrongSign, rest + divisor, rest);
}

Tensor mod(const Node &n) {
  bool followsDividend = n.flag("fmod");
  if (n[0].isFloat()) {
    if (!followsDividend && n.opset < 28)
      refuse("floating-point operands need fmod=1");
    Tensor rest = foldDoubles(n[0], n[1], [](double x, double y) { return std::fmod(x, y); });
    n.g.keepFp32();
    auto [a, b] = broadcastTogether(n[0], floats(n[1]));
    if (!rest)
      rest = n.g.cast(floatRemainder(toF32(a), toF32(b)), a.element());
    if (followsDividend)
      return rest;
    return select(equal(rest, 0.0), select(less(b, 0.0), n.g.scalar(b.element(), -0.0), 0.0),
                  withSignOfDivisor(rest, b));
  }
  if (followsDividend || n[0].element().isUnsignedInteger())
    return remainder(n[0], n[1]);
  if (std::optional<Tensor> sizes = sizeRemainder(n[0], n[1]))
    return *sizes;
  auto [a, b] = broadcastTogether(n[0], n[1]);
  return withSignOfDivisor(remainder(a, b), b);
}

Tensor wholePower(Tensor x, int64_t exponent) {
  if (exponent == 1)
    return x;
  Tensor square = wholePower(x * x, exponent / 2);
  return exponent % 2 == 1 ? square * x : square;
}

/// Exponentiates by squaring. A negative exponent gives the reciprocal, truncated to an integer.
Tensor integerPower(Tensor x, Tensor exponent) {
  graph::Builder &g = x.getBuilder();
  Tensor isNegative = less(exponent, 0.0), steps = g.cast(exponent, g.i32);
  // Beyond the limit, only the exponent's parity matters.
  steps = select(max(isNegative, lessEqual(double{kMaxMultipliedPower}, exponent)),
                 bitAnd(steps, 1.0) + double{kMaxMultipliedPower - 2}, steps);
  Tensor result = g.scalar(x.element(), 1), square = x;
  for (int64_t bit = 1; bit < kMaxMultipliedPower; bit *= 2) {
    result = select(equal(bitAnd(steps, static_cast<double>(bit)), 0.0), result, result * square);
    square = square * square;
  }
  return select(min(isNegative, logicalNot(equal(abs(x), 1.0))), 0.0, result);
}

Tensor integerToFloatPower(Tensor x, Tensor exponent) {
  graph::Builder &g = x.getBuilder();
  g.keepFp32();
  return select(equal(floor(exponent), exponent), integerPower(x, g.cast(exponent, g.i64)),
                g.cast(pow(toF32(x), exponent), x.element()));
}

/// Unlike a square root, C's pow gives +inf for -inf, and +0 for -0.
Tensor powerOfOneHalf(Tensor x) {
  return sqrt(select(min(less(x, 0.0), less(-kInfinity, x)), x, abs(x)));
}

/// An f32 beyond 2^24 is always even, so the sign has to come from the integer itself.
Tensor floatToIntegerPower(Tensor x, Tensor exponent) {
  graph::Builder &g = x.getBuilder();
  Tensor size = pow(abs(x), g.cast(exponent, x.element()));
  Tensor isOdd = equal(bitAnd(toI32(exponent), 1.0), 1.0);
  return select(min(isOdd, less(bitsOf(toF32(x)), 0.0)), -size, size);
}

Tensor power(const Node &n) {
  Tensor x = n[0];
  if (isDouble(x) && n.isConstant(0))
    return pow(x, n.g.cast(n[1], x.element()));
  Tensor exponent = n.g.cast(n[1], isDouble(x) ? x.element() : n.g.f32);
  bool mayLoseParity = !isDouble(x);
  if (auto literal = cast_if_present<FloatAttr>(graph::literalOf(exponent))) {
    double value = literal.getValueAsDouble();
    mayLoseParity &= std::abs(value) >= 2 * kLeadingBit;
    if (value >= 1 && value <= kMaxMultipliedPower && value == std::floor(value))
      return n.g.broadcast(wholePower(x, static_cast<int64_t>(value)), exponent.extents());
    if (value == 0.5 && x.isFloat())
      return n.g.broadcast(powerOfOneHalf(x), exponent.extents());
  }
  if (x.isFloat() && !n[1].isFloat() && mayLoseParity) {
    auto [base, times] = broadcastTogether(n.g.cast(x, exponent.element()), n[1]);
    return n.g.cast(floatToIntegerPower(base, times), x.element());
  }
  if (x.isFloat())
    return n.g.cast(pow(n.g.cast(x, exponent.element()), exponent), x.element());
  auto [base, times] = broadcastTogether(x, n[1]);
  return times.isFloat() ? integerToFloatPower(base, toF32(times)) : integerPower(base, times);
}

Rules rules() { return {{"Mod", mod}, {"Pow", power}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
