#ifndef PUMICE_LIB_IMPORT_TABULATE_H
#define PUMICE_LIB_IMPORT_TABULATE_H

#include "Checks.h"

namespace pumice::onnx {

/// If the tensor has one element, which follows from constants and open sizes, gives it as an entry
/// of a table over all the values of those sizes. Null otherwise, or if the table would be large.
Tensor tabulate(Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_TABULATE_H
