// What the rules for quantized operators share. A zero point may be null, and is then 0.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_QUANTIZED_H
#define PUMICE_LIB_IMPORT_FORMULAS_QUANTIZED_H

#include "../Checks.h"

namespace pumice::onnx {

/// Which elements share a scale and a zero point, unless one is for all: `size` neighbours along
/// the axis, or with a size of 0 all that have the same position along it.
struct Blocks {
  int64_t axis = 0, size = 0;
};

inline bool isSingle(Tensor x) { return x.rank() <= 1 && x.extents().count() == 1; }

inline Type unsignedByte(const graph::Builder &g) {
  return IntegerType::get(g.getContext(), 8, IntegerType::Unsigned);
}

/// The correctly rounded quotient of f32 tensors, which a GPU's division misses by a few last
/// places. The builder must keep fp32.
Tensor divideExactly(Tensor a, Tensor b);

/// Lines a scale or a zero point up with `x`.
Tensor lineUp(Tensor parameter, Tensor x, Blocks blocks);
/// The same in f32, for the sums of a product. A parameter with several axes broadcasts as it is.
Tensor lineUpWithSums(Tensor parameter, Tensor sums, int64_t axis);

/// Rounds, adds the zero point, and saturates to the type.
Tensor toIntegers(Tensor steps, Tensor zero, Type type);

/// (x - zero) * scale. Without a scale, the type is i32. A large constant stays packed, in words
/// along `depthAxis`.
Tensor dequantized(Tensor x, Tensor scale, Tensor zero, Blocks blocks, int64_t depthAxis,
                   Type type);

/// The sums of a matrix product, in i32. The zero points are for all, or for rows and for columns.
Tensor multiplyIntegers(Tensor lhs, Tensor lhsZero, Tensor rhs, Tensor rhsZero);

/// DynamicQuantizeLinear: the bytes, their scale and their zero point.
std::array<Tensor, 3> quantizeDynamically(Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_QUANTIZED_H
