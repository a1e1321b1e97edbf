// Recognizes the structure that exporters hide in tensors of indices. `x[:, i] = v`, for example,
// arrives with a pair (row, i[column]) for every element of v.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_INDEXPATTERNS_H
#define PUMICE_LIB_IMPORT_FORMULAS_INDEXPATTERNS_H

#include "../Checks.h"

namespace pumice::onnx {

/// What is known of how a tensor of integers depends on each of its axes.
struct IndexPattern {
  /// Whether the elements may differ along the axis.
  SmallVector<bool> varies;
  /// The axis whose coordinate every element equals, if there is one.
  std::optional<int64_t> iotaAxis;
};

/// Analyses the ops behind the tensor, and the elements of the constants among them.
IndexPattern patternOf(Tensor indices);

/// Returns indices[..., position]. If the indices are a concatenation along their last axis, the
/// result depends only on the piece that holds it.
Tensor coordinateOf(Tensor indices, int64_t position);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_INDEXPATTERNS_H
