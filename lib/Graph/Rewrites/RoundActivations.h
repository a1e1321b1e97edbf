// Rounds the rows of a matmul by quantized weights to bytes, for Quantize(activations="int8"):
//
//   matmul(x, dequantize(w))
//     ->  matmul(dequantize(quantize(x, s), s), dequantize(w)) {graph.block_dots = 32}
//
// s is the largest magnitude in each block of 32 along K, over 127. Any kernel can compute the new
// matmul as it stands, and register tiles do so with integer dot products. The weights stay as they
// are, so a prompt and a token still share them.

#ifndef PUMICE_LIB_GRAPH_REWRITES_ROUNDACTIVATIONS_H
#define PUMICE_LIB_GRAPH_REWRITES_ROUNDACTIVATIONS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// With `signsInput`, the dot products get the activations as signed bytes.
void roundActivations(func::FuncOp function, bool signsInput);

} // namespace pumice::graph

#endif // PUMICE_LIB_GRAPH_REWRITES_ROUNDACTIVATIONS_H
