// math.tanh %x  ->  arithmetic around math.exp
//
// Vulkan has no erf, promises little of tanh, sin and cos, and leaves pow undefined for a base that
// is not positive. These versions give ONNX's results on every driver.
//
// For Workaround::ScalarMinMax, the minimum and the maximum of vectors are taken lane by lane.

#include "pumice/Kernel/Passes.h"
#include "pumice/Kernel/Val.h"
#include "pumice/Target/Workarounds.h"

#include <numbers>

namespace pumice {
namespace {

using namespace kernel;

/// The coefficients start at the constant term.
Val polynomial(Val x, ArrayRef<double> coefficients) {
  Val sum = x * coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_front().drop_back()))
    sum = (sum + coefficient) * x;
  return sum + coefficients.front();
}

Val negateIf(Val condition, Val x) { return select(condition, -x, x); }
Val withSignOf(Val x, Val magnitude) {
  ValBuilder &k = x.getBuilder();
  Val sign = x.convert<arith::BitcastOp>(k.i32) & INT32_MIN;
  return (magnitude.convert<arith::BitcastOp>(k.i32) ^ sign).convert<arith::BitcastOp>(k.f32);
}
Val isOdd(Val whole) { return notEqual(floor(whole * 0.5) * 2, whole); }

// Abramowitz and Stegun's 7.1.26 is within 1.5e-7. Near 0, where that is no longer small beside the
// result, the Taylor series takes over. GELU adds the result to 1, and so has no use for that.
Val erf(Val x, bool isAddedToOne) {
  Val t = 1 / (1 + 0.3275911 * abs(x));
  Val tail = t * polynomial(t, {0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429});
  Val far = withSignOf(x, 1 - tail * exp(-(x * x)));
  if (isAddedToOne)
    return far;
  Val near = x * (2 * std::numbers::inv_sqrtpi) * polynomial(x * x, {1, -1.0 / 3, 1.0 / 10});
  return select(less(abs(x), 0.125), near, far);
}

// The exponent is never positive, so nothing overflows.
Val tanh(Val x) {
  Val decay = exp(-2 * abs(x));
  Val far = negateIf(less(x, 0), (1 - decay) / (1 + decay));
  return select(less(abs(x), 0.125), x * polynomial(x * x, {1, -1.0 / 3, 2.0 / 15}), far);
}

/// sin(x + phase * pi)
Val sine(Val x, double phase) {
  // The first part of pi has few bits, so that its multiples are exact.
  constexpr double kPiHigh = 3.140625, kPiLow = std::numbers::pi - kPiHigh;
  Val turns = floor(x * std::numbers::inv_pi + (phase + 0.5));
  Val rest = x - (turns - phase) * kPiHigh - (turns - phase) * kPiLow;
  Val series =
      polynomial(rest * rest, {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800});
  return negateIf(isOdd(turns), rest * series);
}

Val power(Val base, Val exponent) {
  Val zero = base.getBuilder().constant(base.getType(), 0);
  Val magnitude = select(equal(base, 0), select(less(exponent, 0), HUGE_VAL, zero),
                         exp(exponent * abs(base).apply<math::LogOp>()));
  Val ofNegative =
      select(equal(floor(exponent), exponent), negateIf(isOdd(exponent), magnitude), NAN);
  return select(equal(exponent, 0), 1, select(less(base, 0), ofNegative, magnitude));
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
          .Case([&](math::TanhOp) { return tanh(x); })
          .Case([&](math::SinOp) { return sine(x, 0); })
          .Case([&](math::CosOp) { return sine(x, 0.5); })
          .Case([&](math::PowFOp pow) { return power(x, k.wrap(pow.getRhs())); });
  op->getResult(0).replaceAllUsesWith(expanded);
  op->erase();
}

template <typename Op>
void splitLanes(Op op) {
  if (!isa<VectorType>(op.getType()))
    return;
  OpBuilder builder(op);
  ValBuilder k(builder, op.getLoc());
  Val a = k.wrap(op.getLhs()), b = k.wrap(op.getRhs());
  op.replaceAllUsesWith(
      Value(k.vector(sizeOf(a), [&](int64_t lane) { return binary<Op>(a[lane], b[lane]); })));
  op.erase();
}

} // namespace

LogicalResult expandMath(ModuleOp module, const CompileOptions &options) {
  bool splitsLanes = needsWorkaround(options.target, Workaround::ScalarMinMax);
  return forEachKernel(module, [&](func::FuncOp function) {
    function.walk([&](Operation *op) {
      if (isa<math::ErfOp, math::TanhOp, math::SinOp, math::CosOp, math::PowFOp>(op))
        expand(op);
      else if (splitsLanes)
        TypeSwitch<Operation *>(op).Case<arith::MaxNumFOp, arith::MinNumFOp>(
            [](auto extreme) { splitLanes(extreme); });
    });
    return success();
  });
}

} // namespace pumice
