#ifndef PUMICE_LIB_IMPORT_TABULATE_H
#define PUMICE_LIB_IMPORT_TABULATE_H

#include "Checks.h"

namespace pumice::onnx {

/// If `x` has one element that depends only on constants and dynamic sizes, returns it as a lookup
/// in a table over all values of those sizes. Returns null otherwise, or if the table would be too
/// large.
Tensor tabulate(Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_TABULATE_H
