// How kernels read and write quantized tensors.

#ifndef PUMICE_LIB_CODEGEN_PARTS_DEQUANTIZE_H
#define PUMICE_LIB_CODEGEN_PARTS_DEQUANTIZE_H

#include "Evaluator.h"

namespace pumice::codegen {

/// A quantized element is the product of these. The elements of a group have the same `scale`.
struct Scaled {
  Val steps, scale;
};

Scaled decode(kernel::Builder &k, Evaluator &group, graph::DequantizeOp op,
              ArrayRef<Index> coordinates);
Val encode(kernel::Builder &k, Evaluator &group, graph::QuantizeOp op, ArrayRef<Index> coordinates);

/// Nothing unless the access leads to a dequantization, through views without padding.
std::optional<Scaled> scaledAt(kernel::Builder &k, Evaluator &group, const graph::Access &access,
                               ArrayRef<Index> point);

/// The code of this number in the word, less the zero point.
Val stepsOf(kernel::Builder &k, graph::DequantizeOp op, Val word, Index number, Val zero);

/// Past their end, only weights and literals are sure to give finite scales and zeros.
bool hasConstantParameters(graph::DequantizeOp op);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_DEQUANTIZE_H
