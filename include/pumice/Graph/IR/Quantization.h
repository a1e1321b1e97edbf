// Weights that stay packed on the device. GraphOps.td describes their ops.

#ifndef PUMICE_GRAPH_IR_QUANTIZATION_H
#define PUMICE_GRAPH_IR_QUANTIZATION_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

constexpr int64_t kWordBits = 32;

/// Returns the dequantization that a value is, or is a view of. It is null if there is none.
DequantizeOp dequantizationBehind(Value value);

/// Folds a concatenation or a cast of dequantizations into one dequantization, or returns null:
///
///   concat(dequantize(a), dequantize(b))  ->  dequantize(concat(a, b))
Value foldIntoDequantization(RewriterBase &rewriter, Computation op);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_QUANTIZATION_H
