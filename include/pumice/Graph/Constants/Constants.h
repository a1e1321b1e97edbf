// Evaluates expressions over constants on the host, a chunk at a time, from their Definitions.

#ifndef PUMICE_GRAPH_CONSTANTS_CONSTANTS_H
#define PUMICE_GRAPH_CONSTANTS_CONSTANTS_H

#include "pumice/Graph/IR/Layout.h"

namespace pumice::graph {

/// A constant with at most this many elements is stored in the IR and folded immediately. That
/// covers shapes and per-channel vectors, but few filters and matrices.
constexpr int64_t kSmallConstant = 4096;

/// Replaces an op on constants by a small constant or a lazy weight, and returns the replacement.
/// Returns the op's own result if it must or should run on the device.
Value foldIfConstant(RewriterBase &rewriter, Computation op);

/// Returns whether evaluateConstant() can compute `value` in a few steps per element. That includes
/// values that folding leaves to the device, such as large broadcasts.
bool followsFromConstants(Value value);

/// Returns the elements of a small integer or boolean tensor as extents, if they depend only on
/// constants and sizes.
std::optional<Extents> sizesOf(Value value);

/// Evaluates an op whose operands all pass sizesOf(). Returns nothing if extents cannot express its
/// result.
std::optional<Extents> evaluateSizes(Computation op);

/// Wraps a constant in a weight, because only a weight can have a layout.
WeightOp toWeight(OpBuilder &builder, ConstantOp constant);

/// Equal for weights that are the same expression over the same constants, whatever their layouts.
/// Each function has weight ops of its own, and this is how they come to share the memory.
Attribute identityOf(WeightOp weight);

/// Creates a constant from elements in row-major order, with one byte for each boolean. A large
/// constant borrows the bytes, which must then outlive it.
ElementsAttr constantFromBytes(RankedTensorType type, std::span<const std::byte> bytes);

/// Evaluates all the elements of a constant expression.
DenseElementsAttr evaluateConstant(Value value);

/// The same for integers or booleans. An unsigned element of 2^63 or more becomes negative.
Shape evaluateIntegers(Value value);

/// Returns the minimum and the maximum element, ignoring NaN.
std::pair<double, double> extremesOf(ConstantOp constant);

/// Returns the root mean square of a constant float expression, counting non-finite elements as 0.
/// For a large tensor it reads only a sample, which is the same in every compilation.
double typicalSizeOf(Value value);

/// Returns whether a constant float expression has a finite element that is too large for f16.
bool overflowsHalf(Value value);

/// Returns whether flushing the elements that are subnormal in f16 to 0 would lose more than a
/// rounding error.
bool underflowsHalf(Value value);

/// Writes a weight in its layout until `out` is full, starting at texel or vec4 number
/// `firstTexel`.
void packWeight(WeightOp weight, int64_t firstTexel, std::span<std::byte> out);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_CONSTANTS_CONSTANTS_H
