// The sort_scan dialect. SortScanOps.td describes its ops.

#ifndef PUMICE_SORTSCAN_SORTSCAN_H
#define PUMICE_SORTSCAN_SORTSCAN_H

#include "pumice/Graph/IR/Builder.h"

#include "pumice/SortScan/SortScanDialect.h.inc"
#define GET_OP_CLASSES
#include "pumice/SortScan/SortScanOps.h.inc"

namespace pumice::sort_scan {

using graph::Function;
using graph::Tensor;

struct Sorted {
  Tensor keys, positions;
};

/// Returns the combiner's identity. For a sum of floats that is -0, since adding +0 changes a -0.
inline TypedAttr neutralOf(Function combiner, Type type) {
  return combiner == Function::Add && isa<FloatType>(type) ? graph::scalarAttr(type, -0.0)
                                                           : graph::identityOf(combiner, type);
}

// These functions build the ops, and also accept empty tensors. All but suppress() fold to a
// constant if their operands depend only on constants.

/// Accepts any element type, and widens those narrower than 32 bits.
Tensor scan(Function combiner, Tensor input);
/// Reduces the updates [rows, count, width] that the i32 positions [rows, count] give to each cell.
/// None of them may be empty. Elements narrower than 32 bits are widened, in the result too.
Tensor combine(Function combiner, Tensor updates, Tensor positions, const Extent &cells);
/// Keeps the smallest `count` keys of each row. `count` must not exceed the row's length.
Sorted sort(Tensor keys, const Extent &count);
Tensor search(Tensor ascending, const Extent &count);
Tensor suppress(Tensor boxes, Tensor limits, Tensor most);

/// Builds a recurrent layer of `length` time steps. `cell` gets the arguments of the op's region,
/// and returns the next states. No operand may be empty, and the op is never folded.
Tensor recur(Tensor inputs, Tensor weights, Tensor start, const Extent &length, int64_t states,
             int64_t forward, function_ref<graph::Values(ArrayRef<Tensor>)> cell);

} // namespace pumice::sort_scan

#endif // PUMICE_SORTSCAN_SORTSCAN_H
