// A gate combines the two halves of a product's columns. Interleaved, they lie in the same texels,
// which makes the gate an epilogue:
//
//   silu(y[:, :n]) * y[:, n:]  ->  silu(z[:, ::2]) * z[:, 1::2]

#ifndef PUMICE_LIB_GRAPH_REWRITES_GATES_H
#define PUMICE_LIB_GRAPH_REWRITES_GATES_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// Whether two tensors of one shape are read only to be combined, element by element, into floats.
bool meetInGate(Value a, Value b);

/// Does nothing unless the product is read only as a left and a right half, which meet in a gate.
void interleaveGate(RewriterBase &rewriter, Value product);

} // namespace pumice::graph

#endif // PUMICE_LIB_GRAPH_REWRITES_GATES_H
