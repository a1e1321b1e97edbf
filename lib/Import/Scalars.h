// Rebuilds one element of a small tensor as an expression over scalars:
//
//   element 2 of cast(concat([1, 1], clip(%size)))  ->  cast(clip(view [0] of %size))
//
// Elements that do not depend on data then fold, and each of the others has a range of its own.
// Equal expressions become the same value, so a size that several nodes take is read back once.

#ifndef PUMICE_LIB_IMPORT_SCALARS_H
#define PUMICE_LIB_IMPORT_SCALARS_H

#include "Checks.h"

namespace pumice::onnx {

class Scalars {
public:
  /// Returns the element of `tensor` at `point`, whose coordinates have no variables.
  Value extract(graph::Builder &g, Value tensor, ArrayRef<Index> point, int depth = 0);

private:
  using Key = std::vector<const void *>;

  /// These two return null if the element cannot be traced to the op's operands.
  Value rebuild(graph::Builder &g, Operation *op, ArrayRef<Index> point, int depth);
  Value read(graph::Builder &g, const graph::Access &access, ArrayRef<Index> point, int depth);

  /// Returns the first scalar that was built with the same meaning.
  Value unique(Value scalar);

  std::map<Key, Value> elements, scalars;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_SCALARS_H
