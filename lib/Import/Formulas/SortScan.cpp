#include "SortScan.h"

#include "Elements.h"
#include "Positions.h"
#include "pumice/SortScan/SortScan.h"

namespace pumice::onnx {
namespace {

/// With at most this many updates, or this many pairs of a cell and an update, each cell checks all
/// the updates. That is faster than the dispatches of a sort and a search.
constexpr int64_t kFewUpdates = 16, kFewPairs = 1 << 20;

Tensor floatKeys(Tensor x) {
  Tensor bits = bitsOf(toF32(x)), size = bitAnd(bits, kMagnitudeMask);
  return select(less(kInfinityBits, size), kMagnitudeMask, select(less(bits, 0.0), -size, size));
}

Tensor integerKeys(Tensor x) {
  graph::Builder &g = x.getBuilder();
  auto bits = static_cast<int>(x.element().getIntOrFloatBitWidth());
  if (bits < 32)
    return g.cast(x, g.i32);
  if (!x.element().isUnsignedInteger())
    return x;
  return graph::apply(Function::BitXor,
                      {g.bitcast(x, bits == 32 ? g.i32 : g.i64), std::ldexp(-1, bits - 1)});
}

/// Returns whether the mask is a true constant broadcast to some extents, which may be dynamic.
bool isAllTrue(Value mask) {
  auto keepsTruth = [](Operation *op) {
    if (auto map = dyn_cast_if_present<graph::MapOp>(op))
      return map.getFunction() == Function::Cast && elementTypeOf(map).isInteger(1);
    return isa_and_present<graph::BroadcastOp, graph::ReshapeOp>(op);
  };
  while (keepsTruth(mask.getDefiningOp()))
    mask = mask.getDefiningOp()->getOperand(0);
  TypedAttr literal = graph::literalOf(mask);
  if (auto real = dyn_cast_if_present<FloatAttr>(literal))
    return !real.getValue().isZero();
  return literal && !cast<IntegerAttr>(literal).getValue().isZero();
}

/// Returns the number of the last update for each cell, or -1, by comparing every cell with every
/// position.
Tensor lastOfFew(Tensor positions, const Extent &cells) {
  graph::Builder &g = positions.getBuilder();
  Extent rows = positions.extent(0), count = positions.extent(1);
  Tensor names =
      equal(g.reshape(positions, {rows, 1, count}), g.index({cells, 1}, g.axes(2)[0], g.i32));
  Tensor last = g.reduce(Function::Max, select(names, g.iota(count, g.i32), -1.0), {2});
  return g.reshape(last, {rows, cells});
}

/// Returns the number of the last update for each cell, or -1, by binary search in the sorted
/// positions. Equal ones keep their order.
Tensor lastOfMany(Tensor positions, const Extent &cells) {
  graph::Builder &g = positions.getBuilder();
  sort_scan::Sorted sorted = sort_scan::sort(positions, positions.extent(1));
  Tensor ends = sort_scan::search(sorted.keys, cells);
  auto beforeEnd = [&](Tensor row) {
    return takeInRows(g.pad(row, {0, 1}, {0, 0}, graph::scalarAttr(g.i32, -1)), ends);
  };
  return select(equal(beforeEnd(sorted.keys), g.iota(cells, g.i32)), beforeEnd(sorted.positions),
                -1.0);
}

} // namespace

Tensor sortKeys(Tensor x, bool descending) {
  Tensor keys = x.isFloat() ? floatKeys(x) : integerKeys(x);
  return descending ? -1.0 - keys : keys;
}

Extent readLast(Tensor counts, int64_t most) {
  graph::Builder &g = counts.getBuilder();
  Extent length = counts.extents().count();
  Tensor last = g.view(g.reshape(counts, {length}), {}, (length - 1).toIndex(g.getContext()),
                       graph::scalarAttr(counts.element(), 0));
  return g.readSize(last, {0, most});
}

Tensor findTrue(Tensor mask, int64_t most) {
  graph::Builder &g = mask.getBuilder();
  Extent length = mask.extents().count();
  if (length.bound() == 0 || isAllTrue(mask))
    return g.iota(length, g.i32);
  Tensor counts = sort_scan::scan(Function::Add, g.reshape(g.cast(mask, g.i32), {1, length, 1}));
  Extent count = readLast(counts, std::min(length.bound(), most));
  // True element i comes right after the positions whose running count is at most i. For example,
  // the mask [0 1 0 1] has the counts [0 1 1 2], and searching for 0 and 1 gives 1 and 3.
  return g.reshape(sort_scan::search(g.reshape(counts, {1, length}), count), {count});
}

// Each cell gathers its own updates, so no two threads write the same element, and the result is an
// element-wise op on the data that fuses like any other.
Tensor scatter(Tensor data, Tensor positions, Tensor updates, std::optional<Function> combiner) {
  graph::Builder &g = data.getBuilder();
  Extent rows = data.extent(0), cells = data.extent(1), count = positions.extent(1);
  if (data.extents().count().bound() == 0 || count.bound() == 0)
    return data;
  if (positions.element() != g.i32) {
    positions = g.cast(positions, g.i64);
    Tensor fits = min(lessEqual(0.0, positions), less(positions, g.integer(cells)));
    positions = select(fits, g.cast(positions, g.i32), -1.0);
  }

  if (combiner) {
    Tensor totals = sort_scan::combine(*combiner, updates, positions, cells);
    return g.cast(g.map(*combiner, {g.cast(data, totals.element()), totals}), data.element());
  }
  int64_t pairs = (rows * cells).bound() * count.bound();
  bool areFew = count.bound() <= kFewUpdates ? pairs <= graph::kMaxElements : pairs <= kFewPairs;
  Tensor last = areFew && !graph::isConstant(positions) ? lastOfFew(positions, cells)
                                                        : lastOfMany(positions, cells);
  // Comparing after the broadcast keeps the comparison in the kernel that selects.
  Tensor own = g.broadcast(g.reshape(last, {rows, cells, 1}), data.extents());
  return select(less(own, 0.0), data, takeInRows(updates, last));
}

Tensor takeInRows(Tensor table, Tensor indices) {
  graph::Builder &g = table.getBuilder();
  Extents extents = table.extents().with(1, indices.extent(1)), spread = indices.extents();
  spread.resize(table.rank(), 1);
  return gatherAlong(table, extents, 1, g.reshape(indices, spread));
}

} // namespace pumice::onnx
