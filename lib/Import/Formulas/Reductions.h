// Reductions and matmuls. Reduced axes are kept with an extent of 1, unless noted otherwise.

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
/// Returns (sum of |x|^p)^(1/p), for p >= 1. For integers, p must be 1 or 2.
Tensor norm(Tensor x, ArrayRef<int64_t> axes, int64_t p);
Tensor softmax(Tensor x, ArrayRef<int64_t> axes);

/// Returns the i32 argmax or argmin along `axis`. Ties go to the first position, or with `last` to
/// the last. The builder must keep fp32.
Tensor positionOfExtreme(Function combiner, Tensor x, int64_t axis, bool last = false);

/// Reduces the last `count` axes, and drops them.
Tensor reduceLast(Function combiner, Tensor x, int64_t count = 1);

/// Implements NumPy's matmul, in which a vector is a row on the left and a column on the right.
Tensor multiplyMatrices(Tensor lhs, Tensor rhs);

/// Returns whether each element differs from `best`, the maximum or minimum that `combiner` found.
/// A NaN beats every number.
Tensor losesTo(Function combiner, Tensor x, Tensor best);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_REDUCTIONS_H
