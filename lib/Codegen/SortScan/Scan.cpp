// Implements an inclusive scan in blocks, with one thread for each block of a row:
//
// 1. Reduce each block to its total.
// 2. Scan the totals, which is the same problem on a shorter row.
// 3. Scan each block, starting from the scanned total of the blocks before it.
//
// A row that fits in one block needs only step 3.

#include "Dispatcher.h"
#include "pumice/Kernel/Functions.h"

namespace pumice::sort_scan {
namespace {

using namespace kernel;

/// The elements in a block. Rows of up to 64 * 64 elements take at most three dispatches.
constexpr int64_t kBlock = 64;
/// kManyRows rows already fill a GPU, so each thread then scans a whole row of up to kLongestBlock
/// elements.
constexpr int64_t kManyRows = 4096, kLongestBlock = 4096;

struct Scan {
  Dispatcher &dispatcher;
  Function combiner;
  Tensor input;
  graph::Builder &g = input.getBuilder();
  Extent rows = input.extent(0), length = input.extent(1), width = input.extent(2);

  SmallVector<Tensor> run(bool wantsLast) const {
    if (length.bound() <= ((rows * width).range().min >= kManyRows ? kLongestBlock : kBlock))
      return scanBlocks(length.bound(), {}, wantsLast);
    Extent whole = floorDiv(length, kBlock);
    return scanBlocks(kBlock, expandScan(dispatcher, combiner, totalBlocks(whole))[0], wantsLast);
  }

  Launch launch(StringRef kind, const Extent &blocks, int64_t block, Type result) const {
    return {(kind + "_" + stringifyEnum(combiner)).str(),
            {rows, blocks, width},
            {length, block},
            {input},
            {result}};
  }

  /// Scans the thread's block, starting from `before` if it is not null. Calls `visit` with each
  /// running result, and returns the last.
  Val fold(const Thread &t, int64_t block, Val before,
           function_ref<void(Val position, Val sum)> visit) const {
    Val row = t.at[0], first = t.at[1] * t.sizes[1], column = t.at[2];
    Val start = before ? before : t.k.constant(arithmeticType(input.element()), 0);
    Val count = min(t.sizes[0] - first, t.sizes[1]);
    return t.loop(count, block, start, [&](Val step, const Vals &sum) -> Vals {
      Val i = first + step, element = t.inputs[0].load({row, i, column});
      Val continues = less(0, before ? i : step);
      Val combined = applyFunction(combiner, input.element(), {sum[0], element});
      Val next = select(continues, combined, element);
      visit(i, next);
      return {next};
    })[0];
  }

  Tensor totalBlocks(const Extent &blocks) const {
    Type type = tensorType({rows, blocks, width}, input.element());
    return dispatcher.run(g, launch("totals", blocks, kBlock, type), [&](const Thread &t) {
      t.results[0].store(t.at, fold(t, kBlock, {}, [](Val, Val) {}));
    })[0];
  }

  /// Scans each block. `totals` holds the scanned block totals, or is null if a row is a single
  /// block.
  SmallVector<Tensor> scanBlocks(int64_t block, Value totals, bool wantsLast) const {
    // Even an empty row needs a thread to store its last result.
    Extent blocks = totals ? max(ceilDiv(length, block), wantsLast ? 1 : 0) : 1;
    Launch pass = launch("scan", blocks, block, input.getType());
    if (totals)
      pass.inputs.push_back(totals);
    if (wantsLast)
      pass.results.push_back(tensorType({}, input.element()));
    return dispatcher.run(g, pass, [&](const Thread &t) {
      Val before = totals ? t.inputs.back().load({t.at[0], t.at[1] - 1, t.at[2]}) : Val();
      Val last = fold(t, block, before,
                      [&](Val i, Val sum) { t.results[0].store({t.at[0], i, t.at[2]}, sum); });
      if (wantsLast)
        t.k.when(lessEqual(t.sizes[0], (t.at[1] + 1) * t.sizes[1]),
                 [&] { t.results[1].store({}, select(less(0, t.sizes[0]), last, 0)); });
    });
  }
};

} // namespace

SmallVector<Tensor> expandScan(Dispatcher &dispatcher, Function combiner, Tensor input,
                               bool wantsLast) {
  return Scan{dispatcher, combiner, input}.run(wantsLast);
}

} // namespace pumice::sort_scan
