// What the two generators of attention share.
//
// Both pass over the keys once, and keep for each query the highest score so far, the sum of the
// weights and the weighted sum of the values. When the peak rises, both sums shrink to match.

#ifndef PUMICE_LIB_CODEGEN_PARTS_ATTENTIONKERNEL_H
#define PUMICE_LIB_CODEGEN_PARTS_ATTENTIONKERNEL_H

#include "../Generators/Generators.h"
#include "TileLoader.h"

namespace pumice::codegen {

/// A *row* is the coordinates of one query: those along the batch axes, and its own.
class AttentionKernel : protected KernelContext {
protected:
  explicit AttentionKernel(const KernelContext &context);

  enum class Operand { Queries, Keys, Values };
  /// A texel of features. Those that a query or a key does not have are zero.
  Val texelOf(Operand operand, ArrayRef<Index> row, Index key, Index feature);
  /// Likewise for eight features, as f16.
  Val gateOperands(Operand operand, ArrayRef<Index> row, Index key, Index feature);

  /// The keys that any of some rows may see.
  struct Span {
    Index end;
    /// Null if all keys up to the bound are among them.
    Val last;
  };
  Span spanOf(ArrayRef<Coordinates> rows);
  /// Takes the steps that cover the keys before `end`. If one step covers all that there can be, it
  /// always runs.
  template <typename State>
  void forEachStep(Index end, int64_t keysInStep, State &state,
                   function_ref<void(Index step)> body) {
    int64_t most = ceilDiv(attention.keys().bound(), keysInStep);
    Index steps = most == 1 ? k.space.constant(1) : (end + (keysInStep - 1)).floorDiv(keysInStep);
    loopWith(k, steps, most, state, body);
  }
  /// A key beyond the span has no weight, but its value may be NaN. So the last one stands in.
  Index within(const Span &span, Index key);

  /// Loads what the scores of four keys need besides the product.
  void prepareScores(ArrayRef<Index> row, Index firstKey);
  /// Minus infinity for a key that does not exist.
  Val scoresOf(ArrayRef<Index> row, Index firstKey, Val products);

  /// The peak before the first key. It is finite, so that it can be subtracted from any score.
  Val lowestPeak();
  Val highest(Val texel) { return max(max(texel[0], texel[1]), max(texel[2], texel[3])); }
  Val total(Val texel) { return (texel[0] + texel[1]) + (texel[2] + texel[3]); }

  /// Stores a texel of the result, if the row exists and the condition holds.
  void finish(ArrayRef<Index> row, Index feature, Val mixed, Val sum, Val condition = {});

  graph::Attention attention;
  std::optional<graph::CausalBound> causalBound;
  /// Of the rows.
  Extents extents;

private:
  struct Read {
    graph::Access access;
    Coordinates point;
    Bounds exists;
  };
  Read readOf(Operand operand, ArrayRef<Index> row, Index key, Index feature) const;
  void prepare(Value tensor, ArrayRef<Index> coordinates);

  TileLoader halves;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_ATTENTIONKERNEL_H
