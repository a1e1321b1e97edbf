// The scalar functions of the graph IR, in kernel arithmetic.

#include "Evaluator.h"

namespace pumice::schedule {
namespace {

using graph::Function;
using namespace kernel;

/// A processor traps on a zero divisor, and on the overflow of a division by -1.
Val divideIntegers(Val a, Val b) {
  Val traps = equal(b, 0) | equal(b, -1);
  return select(traps, a * b, a / select(traps, 1, b));
}

Val applyUnwrapped(Function function, ArrayRef<Val> arguments) {
  Val a = arguments.front(), b = arguments.back();
  bool isBoolean = elementTypeOf(b).isInteger(1);
  switch (function) {
  case Function::Cast:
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
    return isBoolean ? a | b : max(a, b);
  case Function::Min:
    return isBoolean ? a & b : min(a, b);
  case Function::Equal:
    return equal(a, b);
  case Function::Less:
    return less(a, b);
  case Function::LessEqual:
    return lessEqual(a, b);
  case Function::Select:
    return select(a, arguments[1], b);
  }
  llvm_unreachable("every function is handled");
}

} // namespace

Val applyFunction(Function function, Type type, ArrayRef<Val> arguments) {
  return wrapTo(type, applyUnwrapped(function, arguments));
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
  if (source == k.f32 && target != k.f32)
    value = value.convert<arith::FPToSIOp>(target);
  else if (source != k.f32 && target == k.f32)
    value = value.convert<arith::SIToFPOp>(target);
  else if (source != target)
    value = target == k.i64 ? value.convert<arith::ExtSIOp>(target)
                            : value.convert<arith::TruncIOp>(target);
  if (!to.isF16())
    return wrapTo(to, value);
  Val rounded = unpackHalves(packHalves(k.texel(value)));
  return value.isVector() ? rounded : rounded[0];
}

} // namespace pumice::schedule
