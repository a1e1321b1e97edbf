#ifndef PUMICE_LIB_IMPORT_TABULATE_H
#define PUMICE_LIB_IMPORT_TABULATE_H

#include "Checks.h"

namespace pumice::onnx {

/// If `x` has one element that depends only on constants and dynamic sizes, returns it as a lookup
/// in a table over all values of those sizes. Returns null otherwise, or if the table would be too
/// large.
Tensor tabulate(Tensor x);

/// The values of an integer, in row-major order, for all values of the sizes that it depends on.
struct IntegerTable {
  Extents sizes;
  Shape values;
};

/// Evaluates the table of an integer scalar, if tabulate() would make one.
std::optional<IntegerTable> tabulateInteger(Tensor x);

/// Returns an extent of the form (a * size + b) / c that has exactly the table's values, if there
/// is one. Exporters often compute such a size through floats, as in floor(width * 0.5).
std::optional<Extent> findFormula(const IntegerTable &table);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_TABULATE_H
