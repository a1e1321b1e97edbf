// Weights that stay packed on the device. GraphOps.td describes their ops.

#ifndef PUMICE_GRAPH_IR_QUANTIZATION_H
#define PUMICE_GRAPH_IR_QUANTIZATION_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

constexpr int64_t kWordBits = 32;

/// The levels that weights are rounded to with Quantization::Method::Nonuniform. For the code c + 8
/// that is c * (|c| + 8), which a kernel computes without a table.
constexpr std::array<int64_t, 16> kNonuniformLevels = {-128, -105, -84, -65, -48, -33, -20, -9,
                                                       0,    9,    20,  33,  48,  65,  84,  105};

/// The parts of a row of words, in their order. Each has a field for every `step` values, with the
/// first in the lowest bits of a word.
///
///   part             bits of a field        step     present
///   Low              4 for 5 and 6 bits     1        always
///   High             the remaining 1 or 2   1        for 5 and 6 bits
///   NestedScales     8, signed              nested   with `nested`
///   NestedOffsets    8, signed              nested   with `nested` and `offsets`
///
/// A dequantization's accesses are to the low bits, the scales, the zeros, and the other parts.
struct Packing {
  explicit Packing(DequantizeOp op);

  enum class Kind { Low, High, NestedScales, NestedOffsets };
  struct Part {
    Kind kind;
    int64_t bits, step, firstWord;
    /// Its place among the accesses of the op's Definition.
    size_t access;

    int64_t fieldsPerWord() const { return kWordBits / bits; }
  };

  int64_t lowBits;
  /// All but the low bits.
  SmallVector<Part, 3> others;
  /// The length of a row with all parts.
  Extent words;
};

/// Returns the dequantization that a value is, or is a view of. It is null if there is none.
DequantizeOp dequantizationBehind(Value value);

/// Folds a concatenation or a cast of dequantizations into one dequantization, or returns null:
///
///   concat(dequantize(a), dequantize(b))  ->  dequantize(concat(a, b))
Value foldIntoDequantization(RewriterBase &rewriter, Computation op);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_QUANTIZATION_H
