// Scatter operators. Each element of the result gathers its own updates, so duplicate indices do
// not race.

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/SortScan.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

std::optional<Function> combinerOf(const Node &n) {
  using enum Function;
  bool isBoolean = n[0].element() == n.g.i1;
  return n.choice<std::optional<Function>>("reduction", {{"none", std::nullopt},
                                                         {"add", isBoolean ? Max : Add},
                                                         {"mul", isBoolean ? Min : Mul},
                                                         {"max", Max},
                                                         {"min", Min}});
}

/// The mean includes the element's original value. For integers it is rounded down.
Tensor scatterMean(Tensor data, Tensor positions, Tensor updates) {
  graph::Builder &g = data.getBuilder();
  Type wide = data.isFloat() ? g.f32 : data.element().isInteger(64) ? data.element() : g.i64;
  auto ones = [&](Tensor like) { return filled(g, {like.extent(0), like.extent(1), 1}, g.i32, 1); };
  Tensor sums = scatter(g.cast(data, wide), positions, g.cast(updates, wide), Function::Add);
  Tensor counts = g.cast(scatter(ones(data), positions, ones(updates), Function::Add), wide);
  Tensor mean = sums / counts;
  if (!data.isFloat())
    mean = mean - g.cast(less(sums, mean * counts), wide);
  return g.cast(mean, data.element());
}

/// Scatters with the node's reduction.
Tensor reduceInto(const Node &n, Tensor data, Tensor positions, Tensor updates) {
  if (n.string("reduction", "none") == "mean" && data.element() != n.g.i1 && !isDouble(data))
    return scatterMean(data, positions, updates);
  return scatter(data, positions, updates, combinerOf(n));
}

/// Returns the node's updates, checking their type and extents.
Tensor updatesOf(const Node &n, const Extents &extents) {
  if (n[1].element() != n.g.i32 && n[1].element() != n.g.i64)
    refuse("the indices must be int32 or int64");
  if (n[2].element() != n[0].element())
    refuse("the updates must have the type of the data");
  return shaped(n[2], extents, "the tensor of updates");
}

/// Returns the indices as non-negative i32. An index that is out of range becomes -1, which
/// scatter() ignores, and makes the run fail at its end.
Tensor normalizeIndices(Tensor indices, const Extent &extent) {
  graph::Builder &g = indices.getBuilder();
  Tensor size = sizeAs(g, extent, indices.element());
  checkedIndices(indices, extent);
  indices = select(less(indices, 0.0), indices + size, indices);
  return select(min(lessEqual(0.0, indices), less(indices, size)), g.cast(indices, g.i32), -1.0);
}

Tensor scatterElements(const Node &n) {
  graph::Builder &g = n.g;
  int64_t rank = n.input(0, 1).rank(), axis = normalizeAxis(n.integer("axis", 0), rank);
  Tensor updates = updatesOf(n, n.inputOfRank(1, rank).extents());
  Tensor positions = normalizeIndices(n[1], n[0].extent(axis));

  // The indices may be smaller than the data along the other axes, so pad them with -1.
  Extents whole = n[0].extents();
  whole[axis] = n[1].extent(axis);
  for (auto [part, extent] : llvm::zip_equal(n[1].extents(), whole))
    g.require(isLess(part, extent + 1), "the indices " + n[1].extents().str() +
                                            " are larger than the data " + n[0].extents().str());
  if (n[1].extents() != whole) {
    positions = g.view(positions, whole, g.axes(rank), graph::scalarAttr(g.i32, -1));
    updates = g.view(updates, whole, g.axes(rank), graph::scalarAttr(updates.element(), 0));
  }

  auto lines = [&](Tensor x) { return asRows(swapWithLast(x, axis)); };
  auto deepen = [&](Tensor x) { return g.reshape(x, {x.extent(0), x.extent(1), 1}); };
  Tensor result = reduceInto(n, deepen(lines(n[0])), lines(positions), deepen(lines(updates)));
  return swapWithLast(g.reshape(result, swapWithLast(n[0], axis).extents()), axis);
}

Tensor scatterND(const Node &n) {
  graph::Builder &g = n.g;
  Extents extents = n[0].extents(), batch = n.input(1, 1).extents();
  int64_t depth = fixed(batch.pop_back_val(), "a length of the indices' last axis");
  if (depth > n[0].rank())
    refuse("an index has " + Twine(depth) + " coordinates, but the data has the shape " +
           extents.str());
  Extent count = batch.count(), width = extents.part(depth).count();
  batch.append(extents.part(depth));
  Tensor updates = g.reshape(updatesOf(n, batch), {1, count, width});

  Tensor indices = g.reshape(n[1], {count, depth});
  Tensor positions = filled(g, {count, 1}, g.i32, 0);
  for (int64_t axis : llvm::seq(depth)) {
    Tensor next = normalizeIndices(sliceAt(indices, 1, axis), extents[axis]);
    Tensor size = sizeAs(g, extents[axis], g.i32);
    positions =
        axis == 0 ? next : select(less(min(positions, next), 0.0), -1.0, positions * size + next);
  }
  Tensor data = g.reshape(n[0], {1, extents.part(0, depth).count(), width});
  return g.reshape(reduceInto(n, data, g.reshape(positions, {1, count}), updates), extents);
}

/// Each element of the cache tests whether the update covers it.
Tensor tensorScatter(const Node &n) {
  Tensor cache = n.input(0, 2);
  int64_t rank = cache.rank(), axis = normalizeAxis(n.integer("axis", -2), rank);
  if (axis == 0)
    refuse("its axis is that of the batch");
  bool wraps = n.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  Extents extents = cache.extents();
  Extent capacity = extents[axis], length = n.inputOfRank(1, rank).extent(axis);
  extents[axis] = length;
  Tensor update = n.inputOfExtents(1, extents);
  n.g.require(isLess(length, capacity + 1), "the update is longer than the cache");

  Tensor offset = alongAxis(n.g.iota(capacity, n.g.i64), axis, rank);
  if (n.hasInput(2)) {
    Tensor starts = n.g.cast(n.inputOfExtents(2, {extents[0]}), n.g.i64);
    if (!wraps)
      requireWithin(starts, 0, capacity - length, "the update does not fit into the cache");
    offset = offset - alongAxis(starts, 0, rank);
  }
  if (wraps)
    offset = wrapInto(offset, capacity);
  offset = n.g.cast(select(liesWithin(offset, length), offset, -1.0), n.g.i32);
  return select(less(n.g.broadcast(offset, cache.extents()), 0.0), cache,
                gatherAlong(update, cache.extents(), axis, offset));
}

Rules rules() {
  return {
      {"Scatter", scatterElements},
      {"ScatterElements", scatterElements},
      {"ScatterND", scatterND},
      {"TensorScatter", tensorScatter},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
