// Arithmetic operators for kernel generators. A scalar that is combined with a vector is broadcast,
// and a C++ number takes the type of the other operand.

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
  /// Extracts a component. For a scalar, it returns the scalar itself.
  Val operator[](int64_t component) const;
  /// Returns this value's type with another element type.
  Type typeWith(Type element) const;

  /// Applies a unary op whose result has this value's type.
  template <typename Op>
  Val apply() const;
  /// Applies a cast op that gives another element type.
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

  /// Creates an op with one result, or returns the value that it folds to.
  template <typename Op, typename... Arguments>
  Val make(Arguments &&...arguments) {
    return wrap(builder.createOrFold<Op>(location, std::forward<Arguments>(arguments)...));
  }
  template <typename Op, typename... Arguments>
  Op create(Arguments &&...arguments) {
    return builder.create<Op>(location, std::forward<Arguments>(arguments)...);
  }

  /// Returns a scalar constant, or a vector with `value` in every component.
  Val constant(Type type, double value);
  /// Returns a tensor's element as a constant of its arithmetic type.
  Val constant(TypedAttr element);
  Val vector(ArrayRef<Val> components);
  /// Builds a vector of `count` components.
  Val vector(int64_t count, function_ref<Val(int64_t)> component);
  /// Broadcasts a scalar to a vec4. A vector is returned unchanged.
  Val vec4(Val value);

  /// Builds an if. A null condition counts as true.
  void when(Val condition, function_ref<void()> body);
  /// Builds an if that updates `values`. They stay as they are unless the condition holds.
  Vals when(Val condition, ArrayRef<Val> values, function_ref<Vals()> body);

protected:
  Vals wrapAll(ValueRange all);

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

/// Converts a tensor's element to an attribute of its arithmetic type.
TypedAttr toArithmetic(TypedAttr element);

struct Operand {
  Operand(Val value) : value(value) {}
  Operand(double number) : number(number) {}

  Val value;
  double number = 0;
};

/// Converts both operands to the same type. At least one must be a Val.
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
/// For floats, max and min ignore a NaN operand. The graph's functions in Functions.h propagate it.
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

/// Marks the op that defines `value` as kExact, if ops of its kind support that.
Val exactly(Val value);

/// Returns whether a boolean holds in any of its components.
Val anyComponent(Val condition);

/// A null condition counts as true.
Val select(Val condition, Operand a, Operand b);

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_VAL_H
