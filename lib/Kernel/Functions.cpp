#include "pumice/Kernel/Functions.h"

#include "pumice/Kernel/Narrow.h"

namespace pumice::kernel {
namespace {

using graph::Function;

Val divide(Type type, Val a, Val b) {
  if (a.isFloat())
    return a / b;
  if (type.isUnsignedInteger())
    return select(equal(b, 0), 0, binary<arith::DivUIOp>(a, binary<arith::MaxUIOp>(b, 1)));
  Val traps = equal(b, 0) | equal(b, -1);
  return select(traps, a * b, a / select(traps, 1, b));
}

Val maximum(Type type, Val a, Val b) {
  if (type.isUnsignedInteger())
    return binary<arith::MaxUIOp>(a, b);
  return type.isInteger(1) ? a | b : binary<arith::MaximumFOp, arith::MaxSIOp>(a, b);
}

Val minimum(Type type, Val a, Val b) {
  if (type.isUnsignedInteger())
    return binary<arith::MinUIOp>(a, b);
  return type.isInteger(1) ? a & b : binary<arith::MinimumFOp, arith::MinSIOp>(a, b);
}

/// SPIR-V and LLVM leave a shift by the full width or more undefined.
Val clampShift(Val amount) {
  return binary<arith::MinUIOp>(amount, elementTypeOf(amount).getIntOrFloatBitWidth() - 1.0);
}

/// A logical shift by any amount.
template <typename Op>
Val shift(Val a, Val b) {
  Val amount = clampShift(b);
  return select(equal(amount, b), binary<Op>(a, amount), 0);
}

Val dot(Val a, Val b, bool isSigned) {
  ValBuilder &k = a.getBuilder();
  auto atComponent = [&](int64_t component) {
    return k.make<DotOp>(k.i32, a[component], b[component], isSigned);
  };
  return a.isVector() || b.isVector() ? k.vector(kComponents, atComponent) : atComponent(0);
}

Val applyUnwrapped(Function function, Type type, ArrayRef<Val> arguments) {
  Val a = arguments.front(), b = arguments.back();
  bool isUnsigned = type.isUnsignedInteger();
  switch (function) {
#define FUNCTION(name, spelling, arity, kind, onHost, ...)                                         \
  case Function::name:                                                                             \
    return __VA_ARGS__;
#include "pumice/Graph/IR/Functions.def"
  default:
    // A conversion to the same type leaves the value as it is.
    return function == Function::Select ? select(a, arguments[1], b) : a;
  }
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
