// Conversions between the bits of float64, in i64, and the types that kernels compute in.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_DOUBLEBITS_H
#define PUMICE_LIB_IMPORT_FORMULAS_DOUBLEBITS_H

#include "Elements.h"

namespace pumice::onnx {

/// As Cast does it: floats are rounded to the nearest, and integers truncated.
Tensor decodeDouble(Tensor bits, Type type);
/// From f32.
Tensor encodeDouble(Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_DOUBLEBITS_H
