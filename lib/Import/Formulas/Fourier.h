// The discrete Fourier transform, as matrix products.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_FOURIER_H
#define PUMICE_LIB_IMPORT_FORMULAS_FOURIER_H

#include "../Checks.h"

namespace pumice::onnx {

struct FourierTransform {
  int64_t length;
  /// How many of the results are wanted, from the first on.
  int64_t bins;
  /// The inverse is not divided by the length.
  bool isInverse = false;
};

/// From [batch, sample, part] to [batch, bin, 2], in f32. There is a real part, and may be an
/// imaginary one. Samples that are missing up to the length are 0.
Tensor fourier(Tensor x, const FourierTransform &transform);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_FOURIER_H
