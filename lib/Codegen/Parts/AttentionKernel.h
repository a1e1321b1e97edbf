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
  std::optional<Extent> window = graph::findWindowStart(attention);
  Extents rowExtents = extentsOf(attention.scores).part(0, rankOf(attention.scores) - 1);
  /// Which of the `splits` this workgroup is. It takes the blocks of keys split, split + splits...
  Index split = k.space.constant(0);
  /// The blocks are counted from this one, which skipBlocksBefore() sets.
  Index firstBlock = split;

  /// Sets the launch for `groups` workgroups in each split. The body gets the number within a
  /// split.
  void launch(int64_t threads, const Extent &groups, int64_t subgroupSize,
              function_ref<void(Index)> body);
  /// Launches a workgroup for each tile of `height` rows, in which so many `heads` are interleaved.
  /// The body gets the first of those heads, followed by the number of the tile's first row.
  void launchTiles(int64_t threads, int64_t height, int64_t heads, int64_t subgroupSize,
                   function_ref<void(const Coordinates &corner)> body);

  /// Returns the row of the same head that is so many queries later.
  static Coordinates rowAfter(ArrayRef<Index> row, Index queries) {
    return joined<Coordinates>(row.drop_back(), row.back() + queries);
  }

  enum class Operand { Queries, Keys, Values };
  graph::Access accessOf(Operand operand) const;
  /// Locates an element of an operand. Queries and keys are 0 past their last feature.
  TileLoader::Source sourceOf(Operand operand, ArrayRef<Index> row, Index key, Index feature) const;
  /// The same for a query, whose row may be past the end.
  TileLoader::Source queryAt(Coordinates row, Index feature) const;

  /// The keys before `end`. `last` is end - 1, or null if that is always the last key in memory.
  struct KeyRange {
    Index end;
    Val last;
  };
  /// Returns the keys that any of the rows may see.
  KeyRange visibleKeys(ArrayRef<Coordinates> rows);
  /// Replaces a key past the range by the last one. Its weight is 0, but its value might be NaN.
  Index clampKey(const KeyRange &range, Index key);
  /// Leaves out the blocks before the sliding window of a row, which must be the workgroup's first.
  void skipBlocksBefore(ArrayRef<Index> row, int64_t blockSize);
  /// How many of the first `blocks` blocks are this split's.
  Index countOwn(Index blocks);
  Index ownBlock(Index number) const { return firstBlock + number * splits() + split; }
  /// Loops over this split's blocks of keys before `end`. If one block always suffices, there is no
  /// loop.
  template <typename State>
  void forEachBlock(Index end, int64_t blockSize, State &&state, function_ref<void(Index)> body) {
    int64_t most = ceilDiv(attention.keys().bound(), blockSize);
    Index blocks = most == 1 ? k.space.constant(1) : (end + (blockSize - 1)).floorDiv(blockSize);
    loopWith(k, countOwn(blocks), ceilDiv(most, splits()), state,
             [&](Index number) { body(ownBlock(number)); });
  }

  /// Returns where a mask makes four scores minus infinity whatever the queries and keys are, or
  /// null if no mask can.
  Val areMasked(ArrayRef<Index> row, Index firstKey);
  /// Issues the loads, such as those of a mask, that scoresOf() will need.
  void prepareScores(ArrayRef<Index> row, Index firstKey);
  /// Returns four scores from their dot products. A key that does not exist gets minus infinity.
  Val scoresOf(ArrayRef<Index> row, Index firstKey, Val products);
  /// The same for keys that are known to exist, and to lie before any causal bound.
  Val visibleScoresOf(ArrayRef<Index> row, Index firstKey, Val products) const;

  /// Divides a vec4 of the attention output by the softmax's sum, runs the epilogue and stores the
  /// result, if the row exists and the condition holds.
  void storeOutput(ArrayRef<Index> row, Index feature, Val output, Val sum, Val condition);
  /// Calls storeOutput(), or with `splits` stores a partial result. `statistics` are the softmax's.
  void finish(ArrayRef<Index> row, Index feature, Val output, Val statistics, Val condition);
  /// Locates a vec4 of a split's output in `partials`, or its statistics if `feature` is null.
  Coordinates partialAt(Index ofSplit, ArrayRef<Index> row, Index feature) const;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_ATTENTIONKERNEL_H
