// Element-wise functions that rules share.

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
/// Builds a constant vector of f32.
inline Tensor vectorOf(graph::Builder &g, ArrayRef<float> elements) {
  return g.constant({std::ssize(elements)}, g.f32, elements);
}

/// Broadcasts two operands to their common shape. Ops on the smaller one then fuse with the rest,
/// and need no kernel or binding of their own.
std::pair<Tensor, Tensor> broadcastTogether(Tensor a, Tensor b);

// Types

inline bool isDouble(Value x) { return elementTypeOf(x).isF64(); }
inline Tensor toF32(Tensor x) { return x.getBuilder().cast(x, x.getBuilder().f32); }
/// Casts to i32, truncating floats.
inline Tensor toI32(Tensor x) { return x.getBuilder().cast(x, x.getBuilder().i32); }
/// Evaluates `formula` in f32 and casts the result back, so that its constants are not rounded to a
/// narrower type.
Tensor inF32(Tensor x, function_ref<Tensor(Tensor)> formula);
/// Folds two f64 constants with a C library function, broadcasting them. Returns null for any other
/// operands.
Tensor foldDoubles(Tensor a, Tensor b, function_ref<double(double, double)> function);
/// Converts floats that hold whole numbers to an 8- or 16-bit integer type, clamping to its range.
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

/// The mask that clears an f32's sign, and the bits of infinity. Larger magnitudes are NaN.
constexpr double kMagnitudeMask = 0x7fffffff, kInfinityBits = 0x7f800000;
/// The implicit leading bit of a normal f32's significand.
constexpr double kLeadingBit = 1 << 23;

/// Bitcast from f32 to i32, and back.
inline Tensor bitsOf(Tensor x) { return x.getBuilder().bitcast(x, x.getBuilder().i32); }
inline Tensor fromBits(Tensor x) { return x.getBuilder().bitcast(x, x.getBuilder().f32); }
/// Returns the bits of |x| as an f32, for floats of any type.
Tensor magnitudeBits(Tensor x);
/// These test the bits, because a driver may assume that floats are finite.
Tensor isNaN(Tensor x);
Tensor isInfinite(Tensor x);

// Arithmetic

/// Returns min(x, limit), but `limit` for NaN. Use it on a coordinate that will become an integer.
inline Tensor atMost(Tensor x, double limit) { return select(less(x, limit), x, limit); }
inline Tensor clamp(Tensor x, double least, double most) { return min(max(x, least), most); }
/// Returns the remainder of integer division, which has the sign of the dividend.
inline Tensor remainder(Tensor a, Tensor b) { return a - a / b * b; }
inline Tensor pow(Tensor x, graph::Operand exponent) {
  return graph::apply(Function::Pow, {x, exponent});
}
inline Tensor tanh(Tensor x) { return graph::apply(Function::Tanh, {x}); }
inline Tensor sigmoid(Tensor x) { return 1.0 / (exp(-x) + 1.0); }

/// Evaluates a polynomial by Horner's rule. The coefficients start at the constant term.
Tensor polynomial(Tensor x, ArrayRef<double> coefficients);
/// Return exp(x) - 1, and log(1 + x) for x >= 0. Both stay accurate near 0.
Tensor expMinusOne(Tensor x);
Tensor logOfOnePlus(Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_ELEMENTS_H
