// Recognizes reading and writing through a mask, which exporters spell out with coordinates:
//
//   at = Transpose(NonZero(mask))
//   ScatterND(y, at, GatherND(y, at) * 2)  ->  select(mask, y * 2, y)
//
// The selection needs no sort, and the host need not wait to learn how many elements there are.

#ifndef PUMICE_LIB_IMPORT_MASKS_H
#define PUMICE_LIB_IMPORT_MASKS_H

#include "Node.h"

namespace pumice::onnx {

struct MaskMemory {
  /// The result of NonZero for each mask, and the reverse.
  DenseMap<Value, Value> coordinates, masks;
  /// For the result of a GatherND through a mask, its data and the mask.
  DenseMap<Value, std::pair<Value, Value>> selections;
};

/// Returns NonZero's result, which `build` computes. Nodes with the same input share it, and so are
/// known to have the same count.
Tensor shareCoordinates(const Node &n, function_ref<Tensor()> build);

/// Returns the mask whose true elements are the indices of a GatherND or a ScatterND, if it covers
/// the first axes of the data. Otherwise returns null.
Tensor findMask(const Node &n);

/// Notes the result of a GatherND for which findMask() succeeds.
void noteSelection(const Node &n, Tensor mask, Tensor result);

/// Returns `data` with the rows of `updates` in the places where the mask is true.
Tensor scatterThroughMask(const Node &n, Tensor data, Tensor mask, Tensor updates);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_MASKS_H
