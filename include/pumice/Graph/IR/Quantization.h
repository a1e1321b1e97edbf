// Weights that stay packed on the device. GraphOps.td describes their ops.

#ifndef PUMICE_GRAPH_IR_QUANTIZATION_H
#define PUMICE_GRAPH_IR_QUANTIZATION_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

constexpr int64_t kWordBits = 32;

/// The dequantization that a value is, or is a view of. Null if there is none.
DequantizeOp dequantizationBehind(Value value);

/// The tensors that a kernel binds to read a dequantization.
SmallVector<Value> storedOperands(DequantizeOp op);

/// Gives one dequantization in place of a concatenation or a cast of some, or null:
///
///   concat(dequantize(a), dequantize(b))  ->  dequantize(concat(a, b))
Value foldIntoDequantization(RewriterBase &rewriter, Computation op);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_QUANTIZATION_H
