// Builds the discrete Fourier transform from matmuls.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_FOURIER_H
#define PUMICE_LIB_IMPORT_FORMULAS_FOURIER_H

#include "../Checks.h"

namespace pumice::onnx {

struct FourierTransform {
  int64_t length;
  /// The number of frequency bins to compute, starting at 0.
  int64_t bins;
  /// An inverse transform is not divided by the length.
  bool isInverse = false;
};

/// Transforms f32 [batch, sample, part] to [batch, bin, 2]. The input has a real part, and
/// optionally an imaginary one. It is padded with zeros or truncated to the transform's length.
Tensor fourier(Tensor x, const FourierTransform &transform);

/// The same for a length that may vary. Such a transform always does the work of the longest.
Tensor fourier(Tensor x, const Extent &length, const Extent &bins, bool isInverse);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_FOURIER_H
