// Implements greedy non-maximum suppression on boxes that are already sorted by score. It handles
// one block of boxes at a time:
//
// 1. comparePairs() compares all pairs within the block in parallel, giving a bit matrix.
// 2. choose() runs the sequential greedy selection on that matrix, with one thread for each row.
// 3. sweep() drops each later box that overlaps a chosen one.
//
// The host repeats these steps until every row has enough boxes or none left. A final scan keeps
// only the first `most` boxes. A box is marked as dropped by making its limit negative.

#include "Dispatcher.h"

namespace pumice::sort_scan {
namespace {

using namespace kernel;

constexpr int64_t kWordBits = 32;
/// choose() keeps one bit for each box of a block in at most this many registers.
constexpr int64_t kMaxWords = 8;

struct Box {
  Box(const Thread &t, const Buffer &boxes, Val row, Val i) {
    for (int64_t axis : {0, 1}) {
      low[axis] = boxes.load({row, i, t.number(axis)});
      high[axis] = boxes.load({row, i, t.number(axis + 2)});
    }
  }

  Val area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  Val overlaps(const Box &other, Val limit) const {
    auto side = [&](int axis) {
      return max(min(high[axis], other.high[axis]) - max(low[axis], other.low[axis]), 0);
    };
    Val both = side(0) * side(1), either = area() + other.area() - both;
    // GPU division is inexact, so the quotient alone could drop a box that is exactly at the limit.
    return less(limit, both / either) & less(limit * either, both);
  }

  std::array<Val, 2> low, high;
};

Val bitAt(const Thread &t, Val position) { return binary<arith::ShLIOp>(t.number(1), position); }

struct Suppression {
  Dispatcher &dispatcher;
  Tensor boxes;
  graph::Builder &g = boxes.getBuilder();
  Extent rows = boxes.extent(0), length = boxes.extent(1);
  int64_t words = std::min(kMaxWords, ceilDiv(length.bound(), kWordBits)),
          block = words * kWordBits;

  Tensor run(Tensor limits, Tensor most) const {
    auto step = [&](const Extent &number, ArrayRef<Value> carried) -> graph::Iteration {
      Tensor next = decide(g.wrap(carried[0]), number * block);
      return {{next}, {}, needsMore(next, (number + 1) * block, most)};
    };
    limits = length.bound() <= block ? decide(limits, 0)
                                     : g.wrap(g.loop(ceilDiv(length, block), {}, limits, step)[0]);
    Tensor stays = lessEqual(0.0, limits);
    Tensor ones = g.reshape(g.cast(stays, g.i32), {rows, length, 1});
    Tensor numbers = g.reshape(expandScan(dispatcher, Function::Add, ones)[0], {rows, length});
    return min(stays, lessEqual(numbers, most));
  }

  Tensor decide(Tensor limits, const Extent &start) const {
    return sweep(limits, choose(limits, comparePairs(limits, start), start), start);
  }

  /// Returns a bit mask for each box of the block, marking the earlier boxes that would suppress
  /// it.
  Tensor comparePairs(Tensor limits, const Extent &start) const {
    Extents grid = {rows, block, words};
    Launch launch{"overlaps", grid, {length, start}, {boxes, limits}, {tensorType(grid, g.i32)}};
    return dispatcher.run(g, launch, [&](const Thread &t) {
      Val row = t.at[0], i = t.sizes[1] + t.at[1], first = t.sizes[1] + t.at[2] * kWordBits;
      Val limit = t.inputs[1].load({row, i});
      Box box(t, t.inputs[0], row, i);
      Val matters = less(i, t.sizes[0]) & lessEqual(0, limit) & less(first, i);
      Val count = select(matters, min(i - first, kWordBits), 0);
      Vals bits = t.loop(count, kWordBits, t.number(0), [&](Val j, const Vals &word) -> Vals {
        Val drops = box.overlaps(Box(t, t.inputs[0], row, first + j), limit);
        return {word[0] | select(drops, bitAt(t, j), 0)};
      });
      t.results[0].store(t.at, bits[0]);
    })[0];
  }

  /// Returns, for each row, the number of the block's boxes that are kept, followed by their
  /// positions.
  Tensor choose(Tensor limits, Tensor pairs, const Extent &start) const {
    Launch launch{
        "choose", {rows}, {length, start}, {pairs, limits}, {tensorType({rows, block + 1}, g.i32)}};
    return dispatcher.run(g, launch, [&](const Thread &t) {
      const Buffer &chosen = t.results[0];
      Val row = t.at[0], zero = t.number(0);
      // The loop carries the bit mask of the kept boxes, followed by their count.
      auto consider = [&](Val j, Vals state) {
        Val i = t.sizes[1] + j, conflicts = zero;
        for (int64_t word : llvm::seq(words))
          conflicts = conflicts | (t.inputs[0].load({row, j, t.number(word)}) & state[word]);
        Val stays =
            less(i, t.sizes[0]) & lessEqual(0, t.inputs[1].load({row, i})) & equal(conflicts, 0);
        Val bit = select(stays, bitAt(t, j & (kWordBits - 1)), 0);
        for (int64_t word : llvm::seq(words))
          state[word] = state[word] | select(equal(j / kWordBits, t.number(word)), bit, 0);
        state.back() = state.back() + select(stays, t.number(1), 0);
        chosen.store({row, j + 1}, zero);
        t.k.when(stays, [&] { chosen.store({row, state.back()}, i); });
        return state;
      };
      chosen.store({row, zero},
                   t.loop(t.number(block), block, Vals(words + 1, zero), consider).back());
    })[0];
  }

  /// Returns the new limits, in which each box that overlaps an earlier chosen box is dropped.
  Tensor sweep(Tensor limits, Tensor chosen, const Extent &start) const {
    Launch launch{"sweep", {rows, length}, {start}, {boxes, limits, chosen}, {limits.getType()}};
    return dispatcher.run(g, launch, [&](const Thread &t) {
      Val row = t.at[0], i = t.at[1], limit = t.inputs[1].load(t.at);
      Box box(t, t.inputs[0], row, i);
      Val matters = less(t.sizes[0], i) & lessEqual(0, limit);
      Val count = select(matters, t.inputs[2].load({row, t.number(0)}), 0);
      Vals left = t.loop(count, block, limit, [&](Val step, const Vals &current) -> Vals {
        Val j = t.inputs[2].load({row, step + 1});
        Val drops = less(j, i) & box.overlaps(Box(t, t.inputs[0], row, j), limit);
        return {select(drops, -1, current[0])};
      });
      t.results[0].store(t.at, left[0]);
    })[0];
  }

  /// Returns whether any row has kept fewer than `most` boxes before `end`, and has candidates
  /// after it.
  Tensor needsMore(Tensor limits, const Extent &end, Tensor most) const {
    Tensor isDecided = less(g.iota(length, g.i32), g.cast(g.integer(end), g.i32));
    auto count = [&](Tensor where) {
      return g.reduce(Function::Add, g.cast(min(lessEqual(0.0, limits), where), g.i32), {1});
    };
    Tensor isOpen = min(less(count(isDecided), most), less(0.0, count(logicalNot(isDecided))));
    return g.reshape(g.reduce(Function::Max, isOpen, {0}), {});
  }
};

} // namespace

Tensor expandSuppress(Dispatcher &dispatcher, Tensor boxes, Tensor limits, Tensor most) {
  return Suppression{dispatcher, boxes}.run(limits, most);
}

} // namespace pumice::sort_scan
