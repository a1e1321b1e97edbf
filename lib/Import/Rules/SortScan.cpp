// Cumulative operators, sorts, and selections whose size depends on the data.

#include "../Formulas/SortScan.h"
#include "../DataSizes.h"
#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Masks.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/SortScan/SortScan.h"

namespace pumice::onnx {
namespace {

/// Shifts the elements one position forward along `axis`, filling the first with `first`.
Tensor shifted(Tensor x, int64_t axis, TypedAttr first) {
  graph::Builder &g = x.getBuilder();
  Coordinates at = g.axes(x.rank());
  at[axis] = at[axis] - 1;
  return g.view(x, x.extents(), at, first);
}

auto cumulative(Function combiner) {
  return [=](const Node &n) {
    Tensor x = n.input(0, 1);
    Shape axes = n.integerInput(1);
    if (axes.size() != 1)
      refuse("the axis must be one number");
    int64_t axis = normalizeAxis(axes[0], x.rank());
    Extents extents = x.extents();
    Extent length = extents[axis];
    auto oriented = [&](Tensor rows) { return n.flag("reverse") ? reversed(rows, 1) : rows; };
    x = oriented(
        n.g.reshape(x, {extents.part(0, axis).count(), length, extents.part(axis + 1).count()}));
    if (n.flag("exclusive"))
      x = shifted(x, 1, graph::scalarAttr(x.element(), combiner == Function::Mul ? 1 : 0));
    return n.g.reshape(oriented(sort_scan::scan(combiner, x)), extents);
  };
}

/// Returns TopK's k, reading it back if only the device knows it.
Extent readK(const Node &n, const Extent &length) {
  std::string rule = "k must be from 0 to the length of the axis, " + shown(length);
  Extent k;
  if (n.opset < 10) {
    k = n.integer("k");
  } else if (n[1].extents().count() != 1 || n[1].element() != n.g.i64) {
    refuse("k must be one int64");
  } else if (std::optional<Extents> known = graph::sizesOf(n[1])) {
    k = known->front();
  } else {
    DataSizes data(n);
    k = data.readWithin(data.integersOf(1)[0], {0, length.bound()}, rule);
  }
  n.g.require(isLess(-1, k) * isLess(k, length + 1), rule + ", but is " + shown(k));
  return k.bound() > length.bound() ? min(k, length.bound()) : k;
}

Outputs topK(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", -1), n.input(0, 1).rank());
  Tensor x = swapWithLast(n[0], axis);
  Extents extents = x.extents().with(-1, readK(n, x.extent(-1)));
  Tensor keys = asRows(sortKeys(x, /*descending=*/n.flag("largest", true)));
  Tensor positions =
      swapWithLast(n.g.reshape(sort_scan::sort(keys, extents.back()).positions, extents), axis);
  return {gatherAlong(n[0], positions.extents(), axis, positions), n.g.cast(positions, n.g.i64)};
}

Tensor nonZero(const Node &n) {
  graph::Builder &g = n.g;
  Extents extents = n[0].extents(), strides;
  int64_t rank = n[0].rank();
  Tensor positions = findTrue(g.cast(n[0], g.i1));
  if (rank <= 1)
    return g.broadcast(g.cast(positions, g.i64), {rank, positions.extent(0)});
  for (int64_t axis : llvm::seq(rank))
    strides.push_back(extents.part(axis + 1).count());
  auto column = [&](const Extents &values) {
    return g.reshape(g.cast(g.integers(values), g.i32), {rank, 1});
  };
  Tensor steps = positions / column(strides);
  return g.cast(remainder(steps, column(extents)), g.i64);
}

/// Returns the node's first input and its axis. Without an axis, the input is flattened.
std::pair<Tensor, int64_t> alongOptionalAxis(const Node &n) {
  if (!n.attribute<IntegerAttr>("axis"))
    return {n.g.reshape(n[0], {n[0].extents().count()}), 0};
  return {n[0], normalizeAxis(n.integer("axis"), n[0].rank())};
}

Tensor compress(const Node &n) {
  auto [x, axis] = alongOptionalAxis(n);
  if (n[1].rank() != 1 || n[1].element() != n.g.i1)
    refuse("the condition must be a vector of booleans");
  Tensor condition = n.g.slice(n[1], 0, 0, min(n[1].extent(0), x.extent(axis)));
  return n.g.take(x, findTrue(condition), axis);
}

Tensor invert(Tensor permutations) {
  return sort_scan::sort(permutations, permutations.extent(1)).positions;
}

/// Computes the dense ranks of each row: it numbers the distinct keys from 0, in ascending order.
/// For example, [7 3 7 5] has the ranks [2 0 2 1].
struct DenseRanks {
  explicit DenseRanks(Tensor keys) {
    graph::Builder &g = keys.getBuilder();
    Extent rows = keys.extent(0), length = keys.extent(1);
    sort_scan::Sorted sorted = sort_scan::sort(keys, length);
    Tensor differs = logicalNot(equal(sorted.keys, shifted(sorted.keys, 1, {})));
    Tensor steps = g.cast(min(differs, less(0.0, g.iota(length, g.i32))), g.i32);
    positions = sorted.positions;
    ascending = g.reshape(sort_scan::scan(Function::Add, g.reshape(steps, {rows, length, 1})),
                          {rows, length});
  }

  /// Returns the rank of each key, in the original order.
  Tensor numbers() const { return takeInRows(ascending, invert(positions)); }

  /// The original position and the rank of each key, in sorted order.
  Tensor positions, ascending;
};

/// Returns one key for each column, such that the keys sort as the columns do lexicographically.
/// Each round replaces all rows by their dense ranks, and merges pairs of rows into one.
Tensor keysOfColumns(Tensor keys) {
  graph::Builder &g = keys.getBuilder();
  Extent length = keys.extent(1);
  Coordinates at = g.axes(2);
  auto everyOther = [&](Tensor rows, int64_t first) {
    Extents extents = {std::max<int64_t>(ceilDiv(rows.extent(0).bound(), int64_t{2}), 1), length};
    return g.cast(g.view(rows, extents, {at[0] * 2 + first, at[1]}, graph::scalarAttr(g.i32, 0)),
                  g.i64);
  };
  while (keys.extent(0) != 1) {
    Tensor numbers = DenseRanks(keys).numbers();
    keys = everyOther(numbers, 0) * g.integer(length) + everyOther(numbers, 1);
  }
  return keys;
}

Outputs unique(const Node &n) {
  graph::Builder &g = n.g;
  auto [x, axis] = alongOptionalAxis(n);
  Extent length = x.extent(axis);
  Shape axisLast = axesFrom(0, x.rank());
  axisLast.erase(axisLast.begin() + axis);
  axisLast.push_back(axis);
  DenseRanks ranks(keysOfColumns(asRows(sortKeys(g.transpose(x, axisLast)))));

  TypedAttr zero = graph::scalarAttr(g.i32, 0);
  Extent count = readLast(ranks.ascending + 1.0, length.bound());
  Tensor ends = sort_scan::search(ranks.ascending, count), starts = shifted(ends, 1, zero);
  Tensor firsts = takeInRows(ranks.positions, starts), sizes = ends - starts;
  Tensor numbers = ranks.numbers();
  if (!n.flag("sorted", true)) {
    sort_scan::Sorted byPlace = sort_scan::sort(firsts, count);
    firsts = byPlace.keys;
    sizes = takeInRows(sizes, byPlace.positions);
    numbers = takeInRows(invert(byPlace.positions), numbers);
  }
  auto flat = [&](Tensor row) { return g.reshape(row, {row.extent(1)}); };
  return {g.take(x, flat(firsts), axis), g.cast(flat(firsts), g.i64), g.cast(flat(numbers), g.i64),
          g.cast(flat(sizes), g.i64)};
}

Rules rules() {
  return {
      {"Compress", compress},
      {"CumProd", cumulative(Function::Mul)},
      {"CumSum", cumulative(Function::Add)},
      {"NonZero", [](const Node &n) { return shareCoordinates(n, [&] { return nonZero(n); }); }},
      {"TopK", topK},
      {"Unique", unique},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
