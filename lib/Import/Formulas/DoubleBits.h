// Converts between the bits of a float64, held in an i64, and the types that kernels compute in.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_DOUBLEBITS_H
#define PUMICE_LIB_IMPORT_FORMULAS_DOUBLEBITS_H

#include "Elements.h"

namespace pumice::onnx {

/// Converts as ONNX's Cast does: it rounds to the nearest float, or truncates to an integer.
Tensor decodeDouble(Tensor bits, Type type);
/// Returns the float64 bits of an f32 tensor.
Tensor encodeDouble(Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_DOUBLEBITS_H
