// Lets a rewrite that is only valid for finite numbers fail the runs in which they are not.

#ifndef PUMICE_GRAPH_IR_INFINITYCHECKS_H
#define PUMICE_GRAPH_IR_INFINITYCHECKS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// On an op inside a kernel, the message with which a run fails if the op gives an infinity, or if
/// its result overflows when it is stored. Unlike graph.assert, the check needs no tensor of its
/// own.
constexpr StringLiteral kIfInfinite = "graph.if_infinite";

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_INFINITYCHECKS_H
