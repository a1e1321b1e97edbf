// Implements a stable multi-way merge sort with one thread for each key. The keys start as sorted
// runs of length 1, and each pass merges groups of runs:
//
// 1. A thread binary-searches each run of its group, counting the keys that precede its own. Ties
//    are broken by position.
// 2. The sum of those counts is the key's rank in the merged run, where the thread stores it.
// 3. A key whose rank is beyond the result's length is dropped. So the top few of many keys cost
//    little more than the first pass.

#include "Dispatcher.h"

namespace pumice::sort_scan {
namespace {

using namespace kernel;

/// The number of runs that one pass merges, which keeps a thread to a few hundred loads. The first
/// pass can merge more, because its runs are single keys, and it sorts a short row completely.
constexpr int64_t kRadix = 8, kFirstRadix = 64, kShortRow = 256;

/// Returns, by binary search, how many of the first `size` positions pass a test. All those that
/// pass must precede all those that fail. `most` is an upper bound on `size`.
Val countPassing(const Thread &t, Val size, int64_t most, function_ref<Val(Val)> passes) {
  int64_t steps = llvm::Log2_64(most) + 1;
  Vals start = {t.number(0), t.number(int64_t{1} << (steps - 1))};
  return t.k.loop(steps, start, [&](Index, const Vals &state) -> Vals {
    Val count = state[0], stride = state[1], next = count + stride;
    return {select(lessEqual(next, size) & passes(next - 1), next, count), stride >> 1};
  })[0];
}

/// One pass of the sort. It merges each group of `radix` runs of `run` keys, and keeps the first
/// `kept` keys of each merged run.
struct Merge {
  int64_t run, radix, kept;

  void build(const Thread &t) const {
    const Buffer &keys = t.inputs[0];
    Val row = t.at[0], i = t.at[1], length = t.sizes[0], key = keys.load(t.at);
    Val group = i / t.number(run * radix), first = group * t.number(run * radix);
    Val runs = min((length - first - 1) / t.number(run) + 1, t.number(radix));

    Val rank = t.loop(runs, radix, t.number(0), [&](Val other, const Vals &sum) -> Vals {
      Val start = first + other * t.number(run);
      auto precedes = [&](Val offset) {
        Val rival = keys.load({row, start + offset});
        return less(rival, key) | (equal(rival, key) & less(start + offset, i));
      };
      return {sum[0] + countPassing(t, min(length - start, t.number(run)), run, precedes)};
    })[0];

    t.k.when(less(rank, t.number(kept)), [&] {
      Vals place = {row, group * t.number(kept) + rank};
      t.results[0].store(place, key);
      t.results[1].store(place, t.inputs.size() > 1 ? t.inputs[1].load(t.at) : i);
    });
  }

  /// Returns the length of a row after this pass. All runs but the last are full.
  Extent lengthAfter(const Extent &length) const {
    int64_t group = run * radix;
    return kept == group ? length : floorDiv(length, group) * kept + min(length % group, kept);
  }
};

} // namespace

Sorted expandSort(Dispatcher &dispatcher, Tensor keys, const Extent &count) {
  graph::Builder &g = keys.getBuilder();
  Extent rows = keys.extent(0);
  Sorted state{keys, {}};
  int64_t runs = keys.extent(1).bound(), run = 1;
  do {
    int64_t radix = state.positions ? kRadix : runs <= kShortRow ? kShortRow : kFirstRadix;
    radix = std::min(radix, runs);
    runs = ceilDiv(runs, radix);
    Merge merge{run, radix, std::min(run * radix, count.bound())};
    run = merge.kept;

    Extent length = state.keys.extent(1);
    Extents extents = {rows, runs == 1 ? count : merge.lengthAfter(length)};
    Launch launch{state.positions ? "merge" : "sort",
                  {rows, length},
                  {length, merge.run, merge.radix, merge.kept},
                  {state.keys},
                  {tensorType(extents, keys.element()), tensorType(extents, g.i32)}};
    if (state.positions)
      launch.inputs.push_back(state.positions);
    auto results = dispatcher.run(g, launch, [&](const Thread &t) { merge.build(t); });
    state = {results[0], results[1]};
  } while (runs > 1);
  return state;
}

Tensor expandSearch(Dispatcher &dispatcher, Tensor ascending, const Extent &count) {
  graph::Builder &g = ascending.getBuilder();
  Extents grid = {ascending.extent(0), count};
  Extent length = ascending.extent(1);
  Launch launch{"search", grid, {length}, {ascending}, {tensorType(grid, g.i32)}};
  return dispatcher.run(g, launch, [&](const Thread &t) {
    auto isAtMost = [&](Val i) { return lessEqual(t.inputs[0].load({t.at[0], i}), t.at[1]); };
    t.results[0].store(t.at, countPassing(t, t.sizes[0], length.bound(), isAtMost));
  })[0];
}

} // namespace pumice::sort_scan
