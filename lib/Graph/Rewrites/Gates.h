// A gate, as in SwiGLU, combines the left and right halves of a matmul's columns. Interleaving the
// weight's columns puts both operands in the same vec4, so the gate can fuse into the epilogue:
//
//   silu(y[:, :n]) * y[:, n:]  ->  silu(z[:, ::2]) * z[:, 1::2]

#ifndef PUMICE_LIB_GRAPH_REWRITES_GATES_H
#define PUMICE_LIB_GRAPH_REWRITES_GATES_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// Returns whether `a` and `b`, which have the same shape, are used only by element-wise ops that
/// combine them into one float tensor.
bool meetInGate(Value a, Value b);

/// Interleaves the columns of `matmul` if it is read only as a left and a right half that meet in a
/// gate. Otherwise it changes nothing.
void interleaveGate(RewriterBase &rewriter, Value matmul);

} // namespace pumice::graph

#endif // PUMICE_LIB_GRAPH_REWRITES_GATES_H
