// Helpers for the rules of quantized operators. A null zero point means 0.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_QUANTIZED_H
#define PUMICE_LIB_IMPORT_FORMULAS_QUANTIZED_H

#include "../Checks.h"

namespace pumice::onnx {

/// Says which elements share a scale and a zero point: blocks of `size` neighbours along `axis`, or
/// if `size` is 0, all elements at the same position along `axis`. It does not apply to a
/// per-tensor scale.
struct Blocks {
  int64_t axis = 0, size = 0;
};

inline bool isSingle(Tensor x) { return x.rank() <= 1 && x.extents().count() == 1; }

inline Type unsignedByte(const graph::Builder &g) {
  return IntegerType::get(g.getContext(), 8, IntegerType::Unsigned);
}

/// Returns the correctly rounded quotient of f32 tensors, which a GPU's division may miss by a few
/// ulps. The builder must keep fp32.
Tensor divideExactly(Tensor a, Tensor b);

/// Returns a quotient that saturates and rounds to the same element of `type` as divideExactly()'s.
/// For 8 bits and a constant scale, it takes a quarter of the instructions. The rounded sums of a
/// quantized layer have no exact ties, and take one multiplication.
Tensor divideToRound(Tensor x, Tensor scale, Type type);

/// Reshapes or repeats a scale or zero point so that it broadcasts to `x`.
Tensor alignParameter(Tensor parameter, Tensor x, Blocks blocks);
/// Returns a scale or zero point as f32, shaped to broadcast to a contraction's accumulators. One
/// with several axes keeps its shape.
Tensor alignWithSums(Tensor parameter, Tensor sums, int64_t axis);

/// Rounds `centered`, adds the zero point, and saturates to `type`.
Tensor toIntegers(Tensor centered, Tensor zero, Type type);

/// Returns (x - zero) * scale, or without a scale, x - zero in i32. A large constant stays packed
/// in words along `packedAxis`, which should be the K axis of its user.
Tensor dequantized(Tensor x, Tensor scale, Tensor zero, Blocks blocks, int64_t packedAxis,
                   Type type);

/// Returns the i32 matmul of two quantized tensors. Each zero point is per tensor, or per row of
/// `lhs` or column of `rhs`.
Tensor multiplyIntegers(Tensor lhs, Tensor lhsZero, Tensor rhs, Tensor rhsZero);

/// Implements DynamicQuantizeLinear. Returns the bytes, their scale and their zero point.
std::array<Tensor, 3> quantizeDynamically(Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_QUANTIZED_H
