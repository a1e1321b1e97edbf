// Formulas that several families of rules share.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_H
#define PUMICE_LIB_IMPORT_FORMULAS_H

#include "Node.h"

namespace pumice::onnx {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Operands

inline Tensor toF32(Tensor x) { return x.getBuilder().cast(x, x.getBuilder().f32); }
/// Refuses integers and booleans.
Tensor floats(Tensor x);
/// Evaluates a formula for floats of any type, without rounding its constants to that type.
Tensor inF32(Tensor x, function_ref<Tensor(Tensor)> formula);
/// Broadcasts two operands, so that what is computed from the smaller needs no kernel or binding of
/// its own.
std::pair<Tensor, Tensor> alike(Tensor a, Tensor b);
/// Refuses a tensor that does not have these extents. `what` names it, as in "the bias".
Tensor shaped(Tensor x, const Extents &extents, const Twine &what);
/// Refuses a tensor that has another number of axes.
Tensor ranked(Tensor x, int64_t rank, const Twine &what);

// Elements

inline Tensor bitAnd(graph::Operand a, graph::Operand b) {
  return graph::apply(Function::BitAnd, {a, b});
}
inline Tensor bitOr(graph::Operand a, graph::Operand b) {
  return graph::apply(Function::BitOr, {a, b});
}
inline Tensor tanh(Tensor x) { return graph::apply(Function::Tanh, {x}); }
inline Tensor clamp(Tensor x, double least, double most) { return min(max(x, least), most); }

/// These go by bits, because a driver may assume that floats are finite.
Tensor isNaN(Tensor x);
Tensor isInfinite(Tensor x);

/// The coefficients start at the constant term.
Tensor polynomial(Tensor x, ArrayRef<double> coefficients);
/// exp(x) - 1, and log(1 + x) for an x that is not negative. Both are accurate near 0.
Tensor expMinusOne(Tensor x);
Tensor logOfOnePlus(Tensor x);

/// The correctly rounded quotient of f32 tensors, which a GPU's division misses by a few last
/// places. The builder must keep fp32.
Tensor divideExactly(Tensor a, Tensor b);

/// A function of each element, with the values of its parameters.
struct Activation {
  struct Parameter {
    StringRef name;
    double value;
  };
  Tensor (*formula)(Tensor x, double first, double second);
  SmallVector<Parameter, 2> parameters;

  /// Has the default parameters. Case does not matter.
  static Activation named(StringRef name);
  /// Takes a parameter off the front of a list, if it has that parameter and the list has a value.
  void set(size_t position, ArrayRef<double> &values);
  Tensor operator()(Tensor x) const;
};

// Reductions. The reduced axes stay, with an extent of 1.

inline Tensor sum(Tensor x, ArrayRef<int64_t> axes) {
  return x.getBuilder().reduce(Function::Add, x, axes);
}
inline Tensor largest(Tensor x, ArrayRef<int64_t> axes) {
  return x.getBuilder().reduce(Function::Max, x, axes);
}
inline Tensor smallest(Tensor x, ArrayRef<int64_t> axes) {
  return x.getBuilder().reduce(Function::Min, x, axes);
}
Tensor mean(Tensor x, ArrayRef<int64_t> axes);
Tensor logSoftmax(Tensor x, ArrayRef<int64_t> axes);
/// The first or the last position, in i32, of the element that the combiner, max or min, picks. The
/// builder must keep fp32.
Tensor positionOf(Function combiner, Tensor x, int64_t axis, bool last = false);
/// Each element's position along an axis, in i32.
Tensor positions(Tensor x, int64_t axis);

/// NumPy's matmul, for which a vector is a row on the left and a column on the right.
Tensor multiplyMatrices(Tensor lhs, Tensor rhs);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_H
