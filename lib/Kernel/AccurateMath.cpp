// Vulkan does not promise a fused multiply-add, so the extra precision comes from Dekker's method:
// a float is split into halves of 12 bits, whose products are exact in f32.

#include "AccurateMath.h"

#include <bit>
#include <cfloat>
#include <numbers>

namespace pumice::kernel {
namespace {

constexpr int kFractionBits = 23, kExponentBias = 127;

/// The unevaluated sum of a float and a much smaller one, which carries about 34 bits.
struct TwoFloat {
  Val high, low;
};

/// Whether x is in [least, end), for positive limits. It compares bits, so NaN is never inside.
Val liesIn(Val x, float least, float end) {
  auto first = std::bit_cast<int32_t>(least);
  return lessUnsigned(bitsOf(x) - first, std::bit_cast<int32_t>(end) - first);
}

Val isPositiveNormal(Val x) { return liesIn(x, FLT_MIN, HUGE_VALF); }

/// Keeps the first 12 significant bits.
Val upperHalf(Val x) { return floatOf(bitsOf(x) & -(1 << 12)); }

/// Marks all that `build` builds as exact. A driver would otherwise simplify each error term to 0.
Val buildExactly(ValBuilder &k, function_ref<Val()> build) {
  Operation *next = &*k.getOpBuilder().getInsertionPoint(), *previous = next->getPrevNode();
  Val result = build();
  for (Operation *op = next->getPrevNode(); op != previous; op = op->getPrevNode())
    exactly(k.wrap(op->getResult(0)));
  return result;
}

TwoFloat constant(ValBuilder &k, double value) {
  return {k.constant(k.f32, value), k.constant(k.f32, value - static_cast<float>(value))};
}

/// Adds two floats without error. The first must have the larger exponent, or be 0.
TwoFloat add(Val larger, Val smaller) {
  Val sum = larger + smaller;
  return {sum, smaller - (sum - larger)};
}

TwoFloat multiply(TwoFloat a, TwoFloat b) {
  Val x = upperHalf(a.high), y = upperHalf(b.high);
  return add(x * y, x * (b.high - y + b.low) + (a.high - x + a.low) * b.high);
}

/// Returns target - a * b without rounding the product, which must be close to the target.
Val residual(Val target, Val a, Val b) {
  Val x = upperHalf(a), y = upperHalf(b);
  return target - x * y - x * (b - y) - (a - x) * y - (a - x) * (b - y);
}

/// Applies a Newton step, unless zeros or infinities have made it meaningless.
Val corrected(Val estimate, Val step) {
  return select(isPositiveNormal(abs(step)), estimate + step, estimate);
}

/// For a positive normal x. With x = m * 2^e, where m is between sqrt(1/2) and sqrt(2), this is
/// e + 2 atanh(s) / ln 2 for s = (m - 1) / (m + 1). Only the series' first term needs two floats.
TwoFloat binaryLog(Val x) {
  ValBuilder &k = x.getBuilder();
  constexpr auto kRootHalf = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  Val e = (bitsOf(x) - kRootHalf) >> kFractionBits, m = floatOf(bitsOf(x) - (e << kFractionBits));

  Val inverse = 1 / (m + 1), head = upperHalf((m - 1) * inverse), divisor = upperHalf(m + 1);
  Val tail = (m - 1 - head * divisor - head * (m - (divisor - 1))) * inverse;
  Val s = head + tail, square = s * s;
  Val series = s * square * polynomial(square, {1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11});

  TwoFloat fraction = multiply(add(head, tail + series), constant(k, 2 * std::numbers::log2e));
  TwoFloat sum = add(e.convert<arith::SIToFPOp>(k.f32), fraction.high);
  return {sum.high, sum.low + fraction.low};
}

/// For |t| below 250. With n the nearest whole number, this is 2^n * exp((t - n) ln 2).
Val binaryExp(TwoFloat t) {
  ValBuilder &k = t.high.getBuilder();
  Val n = floor(t.high + 0.5);
  auto [z, rest] = multiply({t.high - n, t.low}, constant(k, std::numbers::ln2));
  TwoFloat start = add(k.constant(k.f32, 1), z);
  Val series =
      polynomial(z, {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320});
  Val fraction = start.high + (start.low + rest * start.high + z * z * series);
  // Two factors reach results at both ends of the range, where 2^n itself is no normal float.
  auto twoTo = [](Val power) { return floatOf((power + kExponentBias) << kFractionBits); };
  Val whole = n.convert<arith::FPToSIOp>(k.i32);
  return fraction * twoTo(whole >> 1) * twoTo(whole - (whole >> 1));
}

Val powerOfMagnitude(Val x, Val exponent) {
  ValBuilder &k = x.getBuilder();
  TwoFloat t = multiply(binaryLog(x), {exponent, k.constant(k.f32, -0.0)});
  Val overflows = less(1, x) ^ less(exponent, 0);
  return select(isPositiveNormal(x) & liesIn(abs(t.high), 0, 160), binaryExp(t),
                select(overflows, HUGE_VAL, k.constant(k.f32, 0)));
}

/// Whether an error in the last place of an operand carries over to the result.
bool passesErrorOn(Operation *op) {
  // A formula that selects a float which it has built from bits already takes care of rounding.
  if (auto choice = dyn_cast<arith::SelectOp>(op))
    return !choice.getTrueValue().getDefiningOp<arith::BitcastOp>();
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp,
             arith::MaximumFOp, arith::MinimumFOp, math::AbsFOp, math::SqrtOp, math::LogOp,
             math::PowFOp, vector::BroadcastOp, vector::ExtractOp, vector::FromElementsOp>(op);
}

} // namespace

Val polynomial(Val x, ArrayRef<double> coefficients) {
  Val sum = x * coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_front().drop_back()))
    sum = (sum + coefficient) * x;
  return sum + coefficients.front();
}

Val accurateDivide(Val dividend, Val divisor) {
  return buildExactly(dividend.getBuilder(), [&] {
    Val quotient = dividend / divisor;
    return corrected(quotient, residual(dividend, quotient, divisor) / divisor);
  });
}

Val accurateSqrt(Val x) {
  return buildExactly(x.getBuilder(), [&] {
    Val root = x.apply<math::SqrtOp>();
    return corrected(root, residual(x, root, root) / (root + root));
  });
}

Val accurateLog(Val x) {
  return buildExactly(x.getBuilder(), [&] {
    Val logarithm = multiply(binaryLog(x), constant(x.getBuilder(), std::numbers::ln2)).high;
    return select(isPositiveNormal(x), logarithm, x.apply<math::LogOp>());
  });
}

Val accuratePow(Val base, Val exponent) {
  Val size = abs(base);
  Val result = buildExactly(base.getBuilder(), [&] { return powerOfMagnitude(size, exponent); });
  result = select(equal(size, 1), 1, result);

  Val isWhole = equal(floor(exponent), exponent);
  Val isOdd = isWhole & notEqual(floor(exponent * 0.5) * 2, exponent);
  result = floatOf(bitsOf(result) | select(isOdd, bitsOf(base) & INT32_MIN, 0));
  Val isUndefined = notEqual(base, base) | notEqual(exponent, exponent) |
                    (isPositiveNormal(-base) & (isWhole ^ 1));
  return select(equal(exponent, 0) | equal(base, 1), 1, select(isUndefined, NAN, result));
}

DenseSet<Operation *> findInexactBeforeRounding(func::FuncOp kernel) {
  llvm::SetVector<Value> rounded;
  kernel.walk([&](Operation *op) {
    if (isa<math::FloorOp, math::CeilOp, math::RoundEvenOp, arith::FPToSIOp, arith::FPToUIOp>(op))
      rounded.insert(op->getOperand(0));
  });
  DenseSet<Operation *> inexact;
  for (size_t next = 0; next < rounded.size(); ++next) {
    Operation *op = rounded[next].getDefiningOp();
    if (!op || !passesErrorOn(op))
      continue;
    if (isa<arith::DivFOp, math::SqrtOp, math::LogOp>(op))
      inexact.insert(op);
    rounded.insert_range(op->getOperands());
  }
  return inexact;
}

} // namespace pumice::kernel
