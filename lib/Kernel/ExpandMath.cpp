// Expands erf, tanh, sin, cos and pow into basic arithmetic:
//
//   math.tanh %x  ->  arithmetic around math.exp
//
// Vulkan has no erf, guarantees little accuracy for tanh, sin and cos, and leaves pow undefined for
// a base that is not positive. The expansions give ONNX's results on every driver.
//
// A division, root or logarithm is expanded too if its result is rounded to a whole number.

#include "AccurateMath.h"
#include "pumice/Kernel/Passes.h"

#include <bit>
#include <numbers>

namespace pumice {
namespace {

using namespace kernel;

constexpr float kLargeAngle = 8192;

Val negateIf(Val condition, Val x) { return select(condition, -x, x); }
Val withSignOf(Val x, Val magnitude) {
  Val sign = bitsOf(x) & INT32_MIN;
  return floatOf(bitsOf(magnitude) ^ sign);
}
Val isOdd(Val whole) { return notEqual(floor(whole * 0.5) * 2, whole); }

// Abramowitz and Stegun's formula 7.1.26 has an absolute error of at most 1.5e-7. Near 0 that is a
// large relative error, so the Taylor series is used there. GELU adds 1 to the result, and so does
// not need the series.
Val erf(Val x, bool isAddedToOne) {
  Val t = 1 / (1 + 0.3275911 * abs(x));
  Val tail = t * polynomial(t, {0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429});
  Val far = withSignOf(x, 1 - tail * exp(-(x * x)));
  if (isAddedToOne)
    return far;
  Val near = x * (2 * std::numbers::inv_sqrtpi) * polynomial(x * x, {1, -1.0 / 3, 1.0 / 10});
  return select(less(abs(x), 0.125), near, far);
}

/// Once 1 is added, as in GELU, only the absolute error counts, and a sigmoid is accurate enough.
Val tanh(Val x, bool isAddedToOne) {
  if (isAddedToOne)
    return 2 / (1 + exp(-2 * x)) - 1;
  // The exponent is never positive, so nothing overflows.
  Val decay = exp(-2 * abs(x));
  Val far = negateIf(less(x, 0), (1 - decay) / (1 + decay));
  return select(less(abs(x), 0.125), x * polynomial(x * x, {1, -1.0 / 3, 2.0 / 15}), far);
}

/// Returns the angle in [-pi/2, pi/2] whose sine is sin(x + phase * pi), for |x| below kLargeAngle.
/// This is Cody and Waite's range reduction, which subtracts a multiple of pi in three parts.
Val reduceSmallAngle(Val x, double phase) {
  // The first two parts of pi have so few significant bits that their multiples are exact.
  constexpr double kPiHigh = 3.140625, kPiMiddle = 2029 * 0x1p-21;
  Val turns = floor(x * std::numbers::inv_pi + (phase + 0.5));
  Val multiple = phase == 0 ? turns : exactly(turns - phase), rest = x;
  for (double part : {kPiHigh, kPiMiddle, std::numbers::pi - kPiHigh - kPiMiddle})
    rest = exactly(rest - multiple * part);
  return negateIf(isOdd(turns), rest);
}

/// Returns the angle in [-pi/2, pi/2] whose sine is sin(x + phase * pi), for |x| of at least
/// kLargeAngle. This is Payne and Hanek's range reduction. It computes the angle in full turns,
/// |x| / (2 pi), as a fixed-point fraction:
///
/// 1. Write |x| as m * 2^e, with an integer m.
/// 2. Take 96 bits of 1 / (2 pi), starting e places after the binary point. The earlier bits would
///    only contribute whole turns.
/// 3. Multiply them by m, and keep the first 64 bits of the fraction.
/// 4. Convert the distance to the nearest zero of the sine back to radians.
Val reduceLargeAngle(Val x, double phase) {
  // The bits of 1 / (2 pi). The first word is the integer part.
  constexpr std::array<uint32_t, 8> kTurnsPerRadian = {
      0, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410, 0x7f9458ea};
  constexpr int kWindowWords = 3, kQuarterTurn = 1 << 30;
  ValBuilder &k = x.getBuilder();
  Val bits = bitsOf(x), exponent = bits >> 23 & 0xff;
  Val significand = (bits & 0x7fffff) | 0x800000, place = exponent - (150 - 32);

  Vals words, window;
  for (size_t number : llvm::seq(kWindowWords + 1)) {
    Val word = k.constant(bits.getType(), kTurnsPerRadian[number]);
    for (size_t first = 1; first + kWindowWords < kTurnsPerRadian.size(); ++first)
      word = select(equal(place >> 5, static_cast<double>(first)), kTurnsPerRadian[first + number],
                    word);
    words.push_back(word);
  }
  // A shift by 32 is undefined, so the next word is shifted in two steps.
  for (size_t number : llvm::seq(kWindowWords))
    window.push_back(
        binary<arith::ShLIOp>(words[number], place & 31) |
        binary<arith::ShRUIOp>(shiftUnsigned(words[number + 1], 1), 31 - (place & 31)));

  // `high` and `low` are the two words of the fraction of a turn.
  auto middle = k.create<arith::MulUIExtendedOp>(significand, window[1]);
  Val carried = k.wrap(k.create<arith::MulUIExtendedOp>(significand, window[2]).getHigh());
  Val low = k.wrap(middle.getLow()) + carried;
  Val high = significand * window[0] + k.wrap(middle.getHigh()) +
             lessUnsigned(low, carried).convert<arith::ExtUIOp>(k.i32);

  // After adding a quarter turn, the top bit says whether the nearest zero of the sine is at 0 or
  // at pi, and the other bits give the distance from it.
  Val ahead = high + kQuarterTurn * (1 + 2 * phase);
  Val rest = ((ahead & INT32_MAX) - kQuarterTurn).convert<arith::SIToFPOp>(k.f32) +
             low.convert<arith::UIToFPOp>(k.f32) * 0x1p-32;
  rest = negateIf(less(phase == 0 ? ahead ^ bits : ahead, 0), rest * (std::numbers::pi * 0x1p-31));
  return select(equal(exponent, 0xff), NAN, rest);
}

/// Returns sin(x + phase * pi). A phase of 0 gives the sine, and 1/2 the cosine.
Val sine(Val x, double phase) {
  Val small = reduceSmallAngle(x, phase);
  // Comparing the bits makes infinities and NaN count as large too.
  Val isLarge = lessEqual(std::bit_cast<int32_t>(kLargeAngle), bitsOf(x) & INT32_MAX);
  auto reduceLarge = [&] { return Vals{select(isLarge, reduceLargeAngle(x, phase), small)}; };
  Val rest = x.getBuilder().when(anyComponent(isLarge), small, reduceLarge)[0];
  return rest * polynomial(rest * rest,
                           {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800});
}

bool addsOne(Operation *op) {
  return isa<arith::AddFOp>(op) && llvm::any_of(op->getOperands(), [](Value operand) {
           return matchPattern(operand, m_OneFloat());
         });
}

void expand(Operation *op) {
  OpBuilder builder(op);
  ValBuilder k(builder, op->getLoc());
  Val x = k.wrap(op->getOperand(0));
  Value expanded =
      TypeSwitch<Operation *, Val>(op)
          .Case([&](math::ErfOp) { return erf(x, llvm::all_of(op->getUsers(), addsOne)); })
          .Case([&](math::TanhOp) { return tanh(x, llvm::all_of(op->getUsers(), addsOne)); })
          .Case([&](math::SinOp) { return sine(x, 0); })
          .Case([&](math::CosOp) { return sine(x, 0.5); })
          .Case([&](math::PowFOp pow) { return accuratePow(x, k.wrap(pow.getRhs())); })
          .Case([&](arith::DivFOp divide) { return accurateDivide(x, k.wrap(divide.getRhs())); })
          .Case([&](math::SqrtOp) { return accurateSqrt(x); })
          .Case([&](math::LogOp) { return accurateLog(x); });
  op->getResult(0).replaceAllUsesWith(expanded);
  op->erase();
}

} // namespace

LogicalResult expandMath(func::FuncOp function, const CompileOptions &) {
  DenseSet<Operation *> inexact = findInexactBeforeRounding(function);
  function.walk([&](Operation *op) {
    if (isa<math::ErfOp, math::TanhOp, math::SinOp, math::CosOp, math::PowFOp>(op) ||
        inexact.contains(op))
      expand(op);
  });
  return success();
}

} // namespace pumice
