// How kernels read and write quantized tensors.

#ifndef PUMICE_LIB_CODEGEN_PARTS_DEQUANTIZE_H
#define PUMICE_LIB_CODEGEN_PARTS_DEQUANTIZE_H

#include "Evaluator.h"

namespace pumice::codegen {

/// A dequantized element is the product of these two. Keeping them apart lets a kernel apply the
/// scale once for a whole block.
struct Scaled {
  Val centered, scale;

  /// Returns the product.
  Val value() const;
};

Scaled decode(kernel::Builder &k, Evaluator &group, graph::DequantizeOp op,
              ArrayRef<Index> coordinates);
Val encode(kernel::Builder &k, Evaluator &group, graph::QuantizeOp op, ArrayRef<Index> coordinates);

/// Decodes an access that leads to a dequantization through views without padding. It returns
/// nothing for any other.
std::optional<Scaled> scaledAt(kernel::Builder &k, Evaluator &group, const graph::Access &access,
                               ArrayRef<Index> point);

/// Returns code `number` of the word, or its level, minus the zero point. If the op has offsets or
/// further parts in its rows, decode() has more to do.
Val centeredValue(kernel::Builder &k, graph::DequantizeOp op, Val word, Index number, Val zero);

/// Whether the scales and zero points are weights or literals. Only those are sure to be finite
/// when a kernel reads past their end.
bool hasConstantParameters(graph::DequantizeOp op);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_DEQUANTIZE_H
