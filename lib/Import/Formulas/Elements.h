// Functions of single elements.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_ELEMENTS_H
#define PUMICE_LIB_IMPORT_FORMULAS_ELEMENTS_H

#include "../Checks.h"

namespace pumice::onnx {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Operands

inline Tensor filled(graph::Builder &g, const Extents &extents, Type type, double value) {
  return g.broadcast(g.scalar(type, value), extents);
}
/// Broadcasts two operands, so that what is computed from the smaller needs no kernel or binding of
/// its own.
std::pair<Tensor, Tensor> alike(Tensor a, Tensor b);

// Types

inline bool isDouble(Value x) { return elementTypeOf(x).isF64(); }
inline Tensor toF32(Tensor x) { return x.getBuilder().cast(x, x.getBuilder().f32); }
/// Floats are truncated.
inline Tensor toI32(Tensor x) { return x.getBuilder().cast(x, x.getBuilder().i32); }
/// Evaluates a formula for floats of any type, without rounding its constants to that type.
Tensor inF32(Tensor x, function_ref<Tensor(Tensor)> formula);
/// Applies a function of the C library to two constants of f64, which broadcast. Null for any other
/// operands.
Tensor foldDoubles(Tensor a, Tensor b, function_ref<double(double, double)> function);
/// From whole floats to the nearest integers of a type of 8 or 16 bits.
Tensor saturate(Tensor x, Type type);

// Bits

inline Tensor bitAnd(graph::Operand a, graph::Operand b) {
  return graph::apply(Function::BitAnd, {a, b});
}
inline Tensor bitOr(graph::Operand a, graph::Operand b) {
  return graph::apply(Function::BitOr, {a, b});
}
inline Tensor shiftLeft(graph::Operand x, graph::Operand bits) {
  return graph::apply(Function::ShiftLeft, {x, bits});
}
inline Tensor shiftRight(graph::Operand x, graph::Operand bits) {
  return graph::apply(Function::ShiftRight, {x, bits});
}

/// An f32's bits without its sign, and those of infinity. Larger ones are NaN.
constexpr double kMagnitudeMask = 0x7fffffff, kInfinityBits = 0x7f800000;
/// The leading bit of a normal f32's significand, which is not stored.
constexpr double kLeadingBit = 1 << 23;

/// From f32 to i32, and back.
inline Tensor bitsOf(Tensor x) { return x.getBuilder().bitcast(x, x.getBuilder().i32); }
inline Tensor fromBits(Tensor x) { return x.getBuilder().bitcast(x, x.getBuilder().f32); }
/// Of floats of any type, as f32.
Tensor magnitudeBits(Tensor x);
/// These go by bits, because a driver may assume that floats are finite.
Tensor isNaN(Tensor x);
Tensor isInfinite(Tensor x);

// Arithmetic

/// Like min, but gives the limit for NaN too. That suits a coordinate that becomes an integer.
inline Tensor atMost(Tensor x, double limit) { return select(less(x, limit), x, limit); }
inline Tensor clamp(Tensor x, double least, double most) { return min(max(x, least), most); }
/// Of integers. It has the sign of the dividend.
inline Tensor remainder(Tensor a, Tensor b) { return a - a / b * b; }
inline Tensor pow(Tensor x, graph::Operand exponent) {
  return graph::apply(Function::Pow, {x, exponent});
}
inline Tensor tanh(Tensor x) { return graph::apply(Function::Tanh, {x}); }
inline Tensor sigmoid(Tensor x) { return 1.0 / (exp(-x) + 1.0); }

/// The coefficients start at the constant term.
Tensor polynomial(Tensor x, ArrayRef<double> coefficients);
/// exp(x) - 1, and log(1 + x) for an x that is not negative. Both are accurate near 0.
Tensor expMinusOne(Tensor x);
Tensor logOfOnePlus(Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_ELEMENTS_H
