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

// These functions build the ops, and also accept empty tensors. All but suppress() fold to a
// constant if their operands depend only on constants.

/// Accepts any element type, and widens those narrower than 32 bits.
Tensor scan(Function combiner, Tensor input, Value segments = {});
/// Keeps the smallest `count` keys of each row. `count` must not exceed the row's length.
Sorted sort(Tensor keys, const Extent &count);
Tensor search(Tensor ascending, const Extent &count);
Tensor suppress(Tensor boxes, Tensor limits, Tensor most);

} // namespace pumice::sort_scan

#endif // PUMICE_SORTSCAN_SORTSCAN_H
