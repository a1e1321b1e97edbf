// Rotary position embedding (RoPE) rotates pairs of features by angles that depend on the token's
// position.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_ROTATION_H
#define PUMICE_LIB_IMPORT_FORMULAS_ROTATION_H

#include "../Checks.h"

namespace pumice::onnx {

struct Rotation {
  /// These are [batch, sequence, pair], where the batch may be 1.
  Tensor cosines, sines;
  /// The head size, and how many of a head's features are rotated.
  int64_t width, features;
  /// If set, a pair is two adjacent features. Otherwise feature i pairs with i + features / 2.
  bool isInterleaved;

  /// Rotates a tensor of [batch, head, sequence, feature] or [batch, sequence, head * feature].
  Tensor operator()(Tensor x) const;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_ROTATION_H
