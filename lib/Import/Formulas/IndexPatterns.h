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
  /// Each element as a formula of its coordinates, such as 160 * frame + sample, or else null.
  Index formula;

  /// The axis whose coordinate every element equals, if there is one.
  std::optional<int64_t> iotaAxis() const {
    auto axis = dyn_cast_if_present<AffineDimExpr>(formula);
    return axis ? std::optional<int64_t>(axis.getPosition()) : std::nullopt;
  }
};

/// Analyses the ops behind the tensor, and the elements of the constants among them.
IndexPattern patternOf(Tensor indices);

/// Returns indices[..., position]. If the indices are a concatenation along their last axis, the
/// result depends only on the piece that holds it.
Tensor coordinateOf(Tensor indices, int64_t position);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_INDEXPATTERNS_H
