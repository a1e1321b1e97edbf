#ifndef PUMICE_LIB_CODEGEN_PARTS_ATTENTIONKERNEL_H
#define PUMICE_LIB_CODEGEN_PARTS_ATTENTIONKERNEL_H

#include "../Generators/Generators.h"
#include "OnlineSoftmax.h"
#include "TileLoader.h"

namespace pumice::codegen {

/// What attention generators need from the graph: operands, masks, scores and the epilogue. A *row*
/// is the coordinates of one query: those along the batch axes, and then its own.
struct AttentionKernel : KernelContext {
  graph::Attention attention = *work.attention;
  std::optional<graph::CausalBound> causalBound = graph::CausalBound::of(attention);
  Extents rowExtents = extentsOf(attention.scores).part(0, rankOf(attention.scores) - 1);

  enum class Operand { Queries, Keys, Values };
  graph::Access accessOf(Operand operand) const;
  /// Locates an element of an operand. Queries and keys are 0 past their last feature.
  TileLoader::Source sourceOf(Operand operand, ArrayRef<Index> row, Index key, Index feature) const;

  /// The keys before `end`. `last` is end - 1, or null if that is always the last key in memory.
  struct KeyRange {
    Index end;
    Val last;
  };
  /// Returns the keys that any of the rows may see.
  KeyRange visibleKeys(ArrayRef<Coordinates> rows);
  /// Replaces a key past the range by the last one. Its weight is 0, but its value might be NaN.
  Index clampKey(const KeyRange &range, Index key);
  /// Loops over the blocks of keys before `end`. If one block always suffices, there is no loop.
  template <typename State>
  void forEachBlock(Index end, int64_t blockSize, State &&state, function_ref<void(Index)> body) {
    int64_t most = ceilDiv(attention.keys().bound(), blockSize);
    Index blocks = most == 1 ? k.space.constant(1) : (end + (blockSize - 1)).floorDiv(blockSize);
    loopWith(k, blocks, most, state, body);
  }

  /// Issues the loads, such as those of a mask, that scoresOf() will need.
  void prepareScores(ArrayRef<Index> row, Index firstKey);
  /// Returns four scores from their dot products. A key that does not exist gets minus infinity.
  Val scoresOf(ArrayRef<Index> row, Index firstKey, Val products);

  /// Divides a vec4 of the attention output by the softmax's sum, runs the epilogue and stores the
  /// result, if the row exists and the condition holds.
  void storeOutput(ArrayRef<Index> row, Index feature, Val output, Val sum, Val condition);
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_ATTENTIONKERNEL_H
