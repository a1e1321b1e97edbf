// The order dialect. OrderOps.td describes its ops.

#ifndef PUMICE_ORDER_ORDER_H
#define PUMICE_ORDER_ORDER_H

#include "pumice/Graph/Builder.h"

#include "pumice/Order/OrderDialect.h.inc"
#define GET_OP_CLASSES
#include "pumice/Order/OrderOps.h.inc"

namespace pumice::order {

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

} // namespace pumice::order

#endif // PUMICE_ORDER_ORDER_H
