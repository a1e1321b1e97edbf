// Combines the updates of each cell of a scatter, in an order that is the same in every run. The
// keys are sorted, so a cell's updates are one range of them, which a search finds.
//
// One thread for each cell and column would do, but for a cell that gets most of the updates. So
// the n updates are also cut into blocks of about the square root of n:
//
// 1. Each thread combines the ends of its range, outside the whole blocks that it covers.
// 2. Meanwhile, each block that lies within one range is combined into a total.
// 3. Each thread adds the totals of its whole blocks to the result of step 1.
//
// No thread then takes more than twice the root's steps, and each update is read once.

#include "Dispatcher.h"
#include "pumice/Kernel/Functions.h"

namespace pumice::sort_scan {
namespace {

using namespace kernel;

/// A thread can take so many updates in the time that the other two dispatches would cost.
constexpr int64_t kFewUpdates = 256;

struct Combination {
  Dispatcher &dispatcher;
  graph::Builder &g;
  CombineOp op;
  Type type = elementTypeOf(op.getResult());
  Extents extents = extentsOf(op.getResult());
  Extent count = extentsOf(op.getKeys())[1];
  int64_t block = count.bound() <= kFewUpdates ? count.bound() + 1
                                               : static_cast<int64_t>(std::sqrt(count.bound()));

  Tensor run() {
    Tensor bounds = expandSearch(dispatcher, g.wrap(op.getKeys()), extents[1] + 1);
    Tensor ends = combineEnds(bounds);
    return block > count.bound() ? ends : addBlocks(ends, bounds, totalBlocks());
  }

  /// A cell's updates, and the whole blocks among them.
  struct Range {
    Val begin, end, firstBlock, endBlock;
  };

  /// The bounds are each kernel's first input.
  Range rangeOf(const Thread &t) const {
    Val begin = t.inputs[0].load({t.at[0], t.at[1]});
    Val end = t.inputs[0].load({t.at[0], t.at[1] + 1});
    Val first = (begin + t.number(block - 1)) / t.number(block);
    return {begin, end, first, max(end / t.number(block), first)};
  }

  Tensor launch(StringRef kind, const Extents &grid, const Values &inputs,
                function_ref<Val(const Thread &)> element) {
    std::string name = (kind + "_" + stringifyEnum(op.getCombiner())).str();
    return dispatcher.run(g, {name, grid, {block}, inputs, {tensorType(grid, type)}},
                          [&](const Thread &t) { t.results[0].store(t.at, element(t)); })[0];
  }

  Val fold(const Thread &t, Val start, Val steps, int64_t most, function_ref<Val(Val)> term) {
    return t.loop(steps, most, start, [&](Val step, const Vals &sum) -> Vals {
      return {applyFunction(op.getCombiner(), type, {sum[0], term(step)})};
    })[0];
  }

  /// Folds updates by their place among the sorted ones. They and their order are inputs 1 and 2.
  Val foldUpdates(const Thread &t, Val steps, int64_t most, function_ref<Val(Val)> placeOf) {
    Val identity = t.k.constant(neutralOf(op.getCombiner(), type));
    return fold(t, identity, steps, most, [&](Val step) {
      return t.inputs[1].load({t.at[0], t.inputs[2].load({t.at[0], placeOf(step)}), t.at[2]});
    });
  }

  Tensor combineEnds(Tensor bounds) {
    Values inputs = {bounds, op.getUpdates(), op.getOrder()};
    return launch("combine", extents, inputs, [&](const Thread &t) {
      Range range = rangeOf(t);
      Val gapAt = range.firstBlock * t.number(block);
      Val gap = (range.endBlock - range.firstBlock) * t.number(block);
      return foldUpdates(t, range.end - range.begin - gap, 2 * block, [&](Val step) {
        Val place = range.begin + step;
        return select(less(place, gapAt), place, place + gap);
      });
    });
  }

  Tensor totalBlocks() {
    Values inputs = {op.getKeys(), op.getUpdates(), op.getOrder()};
    Extents grid = {extents[0], floorDiv(count, block), extents[2]};
    return launch("blocks", grid, inputs, [&](const Thread &t) {
      Val first = t.at[1] * t.number(block);
      Val isInOneRange = equal(t.inputs[0].load({t.at[0], first}),
                               t.inputs[0].load({t.at[0], first + t.number(block - 1)}));
      return foldUpdates(t, select(isInOneRange, t.number(block), t.number(0)), block,
                         [&](Val step) { return first + step; });
    });
  }

  Tensor addBlocks(Tensor ends, Tensor bounds, Tensor totals) {
    return launch("combine_blocks", extents, {bounds, ends, totals}, [&](const Thread &t) {
      Range range = rangeOf(t);
      auto total = [&](Val step) {
        return t.inputs[2].load({t.at[0], range.firstBlock + step, t.at[2]});
      };
      return fold(t, t.inputs[1].load(t.at), range.endBlock - range.firstBlock,
                  totals.extent(1).bound(), total);
    });
  }
};

} // namespace

Tensor expandCombine(Dispatcher &dispatcher, graph::Builder &g, CombineOp op) {
  return Combination{dispatcher, g, op}.run();
}

} // namespace pumice::sort_scan
