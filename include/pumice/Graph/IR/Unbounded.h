// Lets the importer tell the refusals that max_sizes= would mend from all others.

#ifndef PUMICE_GRAPH_IR_UNBOUNDED_H
#define PUMICE_GRAPH_IR_UNBOUNDED_H

#include "pumice/Support/MLIR.h"

namespace pumice {

/// Ends the description of a node that is unsupported only for want of max_sizes=.
constexpr StringLiteral kHasNoBound = " that depends on data, and has no bound";

} // namespace pumice

#endif // PUMICE_GRAPH_IR_UNBOUNDED_H
