// Rotary position embedding: pairs of features turn by angles that depend on the token's position.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_ROTATION_H
#define PUMICE_LIB_IMPORT_FORMULAS_ROTATION_H

#include "../Checks.h"

namespace pumice::onnx {

struct Rotation {
  /// [batch, sequence, pair]. They may be the same for the whole batch.
  Tensor cosines, sines;
  /// How many features a head has, and how many of them turn.
  int64_t width, features;
  /// A feature's partner is its neighbour, or else lies in the other half.
  bool isInterleaved;

  /// Turns [batch, head, sequence, feature] or [batch, sequence, head * feature].
  Tensor operator()(Tensor x) const;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_ROTATION_H
