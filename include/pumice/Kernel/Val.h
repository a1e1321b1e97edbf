// Arithmetic for kernel generators. A scalar beside a vector is broadcast, and a number takes the
// type of the value beside it.

#ifndef PUMICE_KERNEL_VAL_H
#define PUMICE_KERNEL_VAL_H

#include "pumice/Kernel/Kernel.h"

namespace pumice::kernel {

class ValBuilder;

/// A scalar or a short vector in a kernel.
class Val : public Value {
public:
  Val() = default;
  Val(ValBuilder &builder, Value value) : Value(value), builder(&builder) {}

  ValBuilder &getBuilder() const { return *builder; }
  bool isVector() const { return isa<VectorType>(getType()); }
  bool isFloat() const { return isa<FloatType>(elementTypeOf(*this)); }
  /// A scalar is every component of itself.
  Val operator[](int64_t component) const;
  /// This type's shape with another element type.
  Type typeWith(Type element) const;

  /// An op of one operand whose result has this value's type.
  template <typename Op>
  Val apply() const;
  /// A cast to another element type.
  template <typename Op>
  Val convert(Type element) const;

private:
  ValBuilder *builder = nullptr;
};
using Vals = SmallVector<Val>;

class ValBuilder {
public:
  ValBuilder(OpBuilder &builder, Location location)
      : f32(builder.getF32Type()), i64(builder.getI64Type()), i32(builder.getI32Type()),
        i1(builder.getI1Type()), builder(builder), location(location) {}

  const Type f32, i64, i32, i1;

  Val wrap(Value value) { return {*this, value}; }
  OpBuilder &getOpBuilder() const { return builder; }

  /// Builds an op with one result, or finds what it folds to.
  template <typename Op, typename... Arguments>
  Val make(Arguments &&...arguments) {
    return wrap(builder.createOrFold<Op>(location, std::forward<Arguments>(arguments)...));
  }
  template <typename Op, typename... Arguments>
  Op create(Arguments &&...arguments) {
    return builder.create<Op>(location, std::forward<Arguments>(arguments)...);
  }

  /// A scalar, or a vector with `value` in every component.
  Val constant(Type type, double value);
  /// A tensor's element, in its arithmetic type.
  Val constant(TypedAttr element);
  Val vector(ArrayRef<Val> components);
  /// A vector of `count` components.
  Val vector(int64_t count, function_ref<Val(int64_t)> component);
  /// Broadcasts a scalar to a texel.
  Val vec4(Val value);

protected:
  OpBuilder &builder;
  Location location;
};

template <typename Op>
Val Val::apply() const {
  return builder->make<Op>(*this);
}

template <typename Op>
Val Val::convert(Type element) const {
  return builder->make<Op>(typeWith(element), *this);
}

/// A tensor's element, as an attribute of its arithmetic type.
TypedAttr toArithmetic(TypedAttr element);

struct Operand {
  Operand(Val value) : value(value) {}
  Operand(double number) : number(number) {}

  Val value;
  double number = 0;
};

/// Gives both operands one type. At least one is a value.
std::pair<Val, Val> match(Operand a, Operand b);

template <typename FloatOp, typename IntegerOp = FloatOp>
Val binary(Operand a, Operand b) {
  auto [x, y] = match(a, b);
  ValBuilder &k = x.getBuilder();
  return x.isFloat() ? k.make<FloatOp>(x, y) : k.make<IntegerOp>(x, y);
}

Val compare(arith::CmpFPredicate floats, arith::CmpIPredicate integers, Operand a, Operand b);

// Integers are signed unless a name says otherwise.
inline Val operator+(Operand a, Operand b) { return binary<arith::AddFOp, arith::AddIOp>(a, b); }
inline Val operator-(Operand a, Operand b) { return binary<arith::SubFOp, arith::SubIOp>(a, b); }
inline Val operator*(Operand a, Operand b) { return binary<arith::MulFOp, arith::MulIOp>(a, b); }
inline Val operator/(Operand a, Operand b) { return binary<arith::DivFOp, arith::DivSIOp>(a, b); }
inline Val operator&(Operand a, Operand b) { return binary<arith::AndIOp>(a, b); }
inline Val operator|(Operand a, Operand b) { return binary<arith::OrIOp>(a, b); }
inline Val operator^(Operand a, Operand b) { return binary<arith::XOrIOp>(a, b); }
inline Val operator<<(Val a, int bits) { return binary<arith::ShLIOp>(a, bits); }
inline Val operator>>(Val a, int bits) { return binary<arith::ShRSIOp>(a, bits); }
inline Val shiftUnsigned(Val a, int bits) { return binary<arith::ShRUIOp>(a, bits); }
inline Val operator-(Val a) { return a.isFloat() ? a.apply<arith::NegFOp>() : 0 - a; }
inline Val abs(Val a) { return a.isFloat() ? a.apply<math::AbsFOp>() : a.apply<math::AbsIOp>(); }
inline Val exp(Val a) { return a.apply<math::ExpOp>(); }
inline Val floor(Val a) { return a.apply<math::FloorOp>(); }
/// Of floats, these two pass over a NaN. The graph's functions, in Functions.h, pass it on.
inline Val max(Operand a, Operand b) { return binary<arith::MaxNumFOp, arith::MaxSIOp>(a, b); }
inline Val min(Operand a, Operand b) { return binary<arith::MinNumFOp, arith::MinSIOp>(a, b); }

inline Val equal(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq, a, b);
}
inline Val notEqual(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::UNE, arith::CmpIPredicate::ne, a, b);
}
inline Val less(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt, a, b);
}
inline Val lessEqual(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle, a, b);
}
inline Val lessUnsigned(Operand a, Operand b) {
  return compare(arith::CmpFPredicate::OLT, arith::CmpIPredicate::ult, a, b);
}

/// Marks the op that gave the value as kExact, if it is of a kind that can be.
Val exactly(Val value);

/// A null condition always holds.
Val select(Val condition, Operand a, Operand b);

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_VAL_H
