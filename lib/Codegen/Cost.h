#ifndef PUMICE_LIB_CODEGEN_COST_H
#define PUMICE_LIB_CODEGEN_COST_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::codegen {

/// A group's arithmetic operations, and the least bytes that it must move. Profiles divide these by
/// its time.
Extents costOf(graph::GroupOp group);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_COST_H
