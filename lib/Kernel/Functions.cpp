#include "pumice/Kernel/Functions.h"

#include "pumice/Kernel/Narrow.h"

namespace pumice::kernel {
namespace {

using graph::Function;

/// Divides signed integers. A CPU traps on a zero divisor and on the overflow of a division by -1,
/// so both cases return a * b instead, which is 0 or -a.
Val divideIntegers(Val a, Val b) {
  Val traps = equal(b, 0) | equal(b, -1);
  return select(traps, a * b, a / select(traps, 1, b));
}

/// Shifts by any amount. SPIR-V and LLVM leave a shift by the full width or more undefined, so it
/// is handled here: it gives 0, or copies of the sign bit for a signed right shift.
Val shift(Function function, Type type, Val a, Val b) {
  double last = elementTypeOf(a).getIntOrFloatBitWidth() - 1;
  Val amount = binary<arith::MinUIOp>(b, last);
  if (function == Function::ShiftRight && !type.isUnsignedInteger())
    return binary<arith::ShRSIOp>(a, amount);
  return select(equal(amount, b),
                function == Function::ShiftLeft ? binary<arith::ShLIOp>(a, amount)
                                                : binary<arith::ShRUIOp>(a, amount),
                0);
}

Val dot(Val a, Val b, bool isSigned) {
  ValBuilder &k = a.getBuilder();
  auto atComponent = [&](int64_t component) {
    return k.make<DotOp>(k.i32, a[component], b[component], isSigned);
  };
  return a.isVector() || b.isVector() ? k.vector(kComponents, atComponent) : atComponent(0);
}

/// Applies the unsigned variant of `function`. Returns null if signedness does not affect it.
Val applyUnsigned(Function function, Val a, Val b) {
  switch (function) {
  case Function::Abs:
    return a;
  case Function::Div:
    return select(equal(b, 0), 0, binary<arith::DivUIOp>(a, binary<arith::MaxUIOp>(b, 1)));
  case Function::Max:
    return binary<arith::MaxUIOp>(a, b);
  case Function::Min:
    return binary<arith::MinUIOp>(a, b);
  case Function::Less:
    return lessUnsigned(a, b);
  case Function::LessEqual:
    return compare(arith::CmpFPredicate::OLE, arith::CmpIPredicate::ule, a, b);
  default:
    return {};
  }
}

Val applyUnwrapped(Function function, Type type, ArrayRef<Val> arguments) {
  Val a = arguments.front(), b = arguments.back();
  if (Val result = type.isUnsignedInteger() ? applyUnsigned(function, a, b) : Val())
    return result;
  switch (function) {
  case Function::Cast:
  case Function::Bitcast:
    return a;
  case Function::Neg:
    return -a;
  case Function::Abs:
    return abs(a);
  case Function::Sqrt:
    return a.apply<math::SqrtOp>();
  case Function::Exp:
    return exp(a);
  case Function::Log:
    return a.apply<math::LogOp>();
  case Function::Erf:
    return a.apply<math::ErfOp>();
  case Function::Tanh:
    return a.apply<math::TanhOp>();
  case Function::Sin:
    return a.apply<math::SinOp>();
  case Function::Cos:
    return a.apply<math::CosOp>();
  case Function::Floor:
    return floor(a);
  case Function::Round:
    return a.apply<math::RoundEvenOp>();
  case Function::Pow:
    return binary<math::PowFOp>(a, b);
  case Function::Add:
    return a + b;
  case Function::Sub:
    return a - b;
  case Function::Mul:
    return a * b;
  case Function::Div:
    return a.isFloat() ? a / b : divideIntegers(a, b);
  case Function::Max:
    return type.isInteger(1) ? a | b : binary<arith::MaximumFOp, arith::MaxSIOp>(a, b);
  case Function::Min:
    return type.isInteger(1) ? a & b : binary<arith::MinimumFOp, arith::MinSIOp>(a, b);
  case Function::BitAnd:
    return a & b;
  case Function::BitOr:
    return a | b;
  case Function::BitXor:
    return a ^ b;
  case Function::ShiftLeft:
  case Function::ShiftRight:
    return shift(function, type, a, b);
  case Function::Equal:
    return equal(a, b);
  case Function::Less:
    return less(a, b);
  case Function::LessEqual:
    return lessEqual(a, b);
  case Function::Select:
    return select(a, arguments[1], b);
  case Function::Dot:
  case Function::SignedDot:
    return dot(a, b, function == Function::SignedDot);
  }
  llvm_unreachable("every function is handled");
}

} // namespace

Val applyFunction(Function function, Type type, ArrayRef<Val> arguments) {
  Val result = applyUnwrapped(function, type, arguments);
  return graph::isComparison(function) ? result : wrapTo(type, result);
}

Val applyMap(Function function, Type from, Type to, ArrayRef<Val> arguments) {
  if (function == Function::Cast)
    return convertElement(arguments[0], from, to);
  if (function == Function::Bitcast)
    return fromBits(toBits(arguments[0], from), to);
  if (graph::arityOf(function) != 2)
    return applyFunction(function, from, arguments);
  Val result = arguments[0];
  for (Val argument : arguments.drop_front())
    result = applyFunction(function, from, {result, argument});
  return result;
}

Val reduceSubgroup(Function combiner, Val value) {
  ValBuilder &k = value.getBuilder();
  auto reduce = [&](Function function, Val each) {
    return k.wrap(k.create<SubgroupReduceOp>(k.f32, function, each));
  };
  Val result = reduce(combiner, value);
  if (!graph::isExtreme(combiner))
    return result;
  // A subgroup's min and max ignore NaN, so count the NaNs separately to propagate them.
  Val nans = reduce(Function::Add, convertElement(notEqual(value, value), k.i1, k.f32));
  return select(less(0, nans), NAN, result);
}

Val convertElement(Val value, Type from, Type to) {
  ValBuilder &k = value.getBuilder();
  Type source = arithmeticType(from), target = arithmeticType(to);
  if (from == to)
    return value;
  if (target == k.i1)
    return notEqual(value, 0);
  if (source == k.i1)
    return select(value, k.constant(target, 1), 0);
  bool isUnsigned = from.isUnsignedInteger();
  if (source == k.f32 && target != k.f32)
    value = to.isUnsignedInteger() && to.getIntOrFloatBitWidth() >= 32
                ? value.convert<arith::FPToUIOp>(target)
                : value.convert<arith::FPToSIOp>(target);
  else if (source != k.f32 && target == k.f32)
    value = isUnsigned ? value.convert<arith::UIToFPOp>(target)
                       : value.convert<arith::SIToFPOp>(target);
  else if (source == k.i64 && target == k.i32)
    value = value.convert<arith::TruncIOp>(target);
  else if (source != target)
    value =
        isUnsigned ? value.convert<arith::ExtUIOp>(target) : value.convert<arith::ExtSIOp>(target);
  return to.isF16() ? castToHalf(value) : to.isBF16() ? roundToBfloat(value) : wrapTo(to, value);
}

} // namespace pumice::kernel
