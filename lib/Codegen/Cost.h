#ifndef PUMICE_LIB_CODEGEN_COST_H
#define PUMICE_LIB_CODEGEN_COST_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::codegen {

/// Returns a group's arithmetic operations, and a lower bound on the bytes that it moves. Profiles
/// divide these by its time, to report FLOP/s and bandwidth.
Extents costOf(graph::GroupOp group);
/// The same for the second kernel of a group with `splits`.
Extents costOfCombining(graph::GroupOp group, Value partials);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_COST_H
