// Reductions and products. Reduced axes stay, with an extent of 1, unless it says otherwise.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_REDUCTIONS_H
#define PUMICE_LIB_IMPORT_FORMULAS_REDUCTIONS_H

#include "../Checks.h"

namespace pumice::onnx {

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
/// (sum of |x|^p)^(1/p), for a p of at least 1. Integers may have a p of 1 or 2.
Tensor norm(Tensor x, ArrayRef<int64_t> axes, int64_t p);
Tensor softmax(Tensor x, ArrayRef<int64_t> axes);

/// The first or the last position, in i32, of the element that the combiner, max or min, picks. The
/// builder must keep fp32.
Tensor positionOfExtreme(Function combiner, Tensor x, int64_t axis, bool last = false);

/// Reduces the last `count` axes, and drops them.
Tensor reduceLast(Function combiner, Tensor x, int64_t count = 1);

/// NumPy's matmul, for which a vector is a row on the left and a column on the right.
Tensor multiplyMatrices(Tensor lhs, Tensor rhs);

/// Whether an element is not the extreme that the combiner found. A NaN beats every number.
Tensor losesTo(Function combiner, Tensor x, Tensor best);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_REDUCTIONS_H
