// Evaluates expressions over constants on the host, a chunk at a time, from their Definitions.

#ifndef PUMICE_GRAPH_CONSTANTS_CONSTANTS_H
#define PUMICE_GRAPH_CONSTANTS_CONSTANTS_H

#include "pumice/Graph/IR/Layout.h"

namespace pumice::graph {

/// Up to this many elements, a constant is held in the IR and folded at once. Shapes and
/// per-channel vectors are this small; filters and matrices mostly are not.
constexpr int64_t kSmallConstant = 4096;

/// Replaces a computation on constants by a small constant or a lazy weight, and returns that.
/// Returns the op's own result if it has to, or had better, run on the device.
Value foldIfConstant(RewriterBase &rewriter, Computation op);

/// Whether `evaluateConstant` can take the value, in a few steps for each element. Folding leaves
/// some such values, like large broadcasts, to the device.
bool followsFromConstants(Value value);

/// The elements of a small tensor of integers or booleans, if the host can know them: constants,
/// sizes, and what has been computed from those.
std::optional<Extents> sizesOf(Value value);

/// The elements of a computation on such tensors, if extents can express them.
std::optional<Extents> evaluateSizes(Computation op);

/// Wraps a constant in a weight, which can have a layout.
WeightOp toWeight(OpBuilder &builder, ConstantOp constant);

/// Equal for weights that are the same expression over the same constants, whatever their layouts.
/// Each function has weight ops of its own, and this is how they come to share the memory.
Attribute identityOf(WeightOp weight);

/// `bytes` holds the elements in row-major order, a boolean in each byte. A large constant borrows
/// them.
ElementsAttr constantFromBytes(RankedTensorType type, std::span<const std::byte> bytes);

/// All the elements of a constant expression.
DenseElementsAttr evaluateConstant(Value value);

/// The least and the greatest element, of those that are not NaN.
std::pair<double, double> extremesOf(ConstantOp constant);

/// The root mean square of the finite elements of a constant expression of floats. Of a large one
/// it reads only a sample, which is the same in every compilation.
double typicalSizeOf(Value value);

/// Whether a constant expression of floats has a finite element that is too large for f16.
bool overflowsHalf(Value value);

/// Whether more than a rounding error is lost if its elements that are subnormal in f16 become 0.
bool underflowsHalf(Value value);

/// Writes the texels of a weight from `firstTexel` on, in its layout, until `out` is full.
void packWeight(WeightOp weight, int64_t firstTexel, std::span<std::byte> out);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_CONSTANTS_CONSTANTS_H
