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

// These build the ops. They take empty tensors too, and all but the last give a constant where
// their operands follow from constants alone.

/// Takes elements of any type.
Tensor scan(Function combiner, Tensor input, Value segments = {});
/// `count` is at most the length of a row.
Sorted sort(Tensor keys, const Extent &count);
Tensor search(Tensor ascending, const Extent &count);
Tensor suppress(Tensor boxes, Tensor limits, Tensor most);

} // namespace pumice::sort_scan

#endif // PUMICE_SORTSCAN_SORTSCAN_H
