// Scatter operators. Each element of the result gathers its own updates, so duplicate indices do
// not race.
//
// Exporters spell out an index for every element, even if whole rows or columns move together. The
// rules find such axes, and make them the width of an update. Only the distinct positions are then
// checked and sorted.

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/IndexPatterns.h"
#include "../Formulas/Positions.h"
#include "../Formulas/SortScan.h"
#include "../Masks.h"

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

Extents along(ArrayRef<int64_t> axes, const Extents &extents) {
  Extents chosen;
  for (int64_t axis : axes)
    chosen.push_back(extents[axis]);
  return chosen;
}

/// A tensor's axes, dealt out to the three of scatter()'s operands.
struct Arrangement {
  Shape rows, cells, width;

  Shape order() const { return joined<Shape>(rows, cells, width); }

  Tensor apply(Tensor x) const {
    auto count = [&](ArrayRef<int64_t> axes) { return along(axes, x.extents()).count(); };
    graph::Builder &g = x.getBuilder();
    return g.reshape(g.transpose(x, order()), {count(rows), count(cells), count(width)});
  }

  Tensor undo(Tensor x, const Extents &extents) const {
    graph::Builder &g = x.getBuilder();
    Shape forth = order(), back = forth;
    for (auto [position, axis] : llvm::enumerate(forth))
      back[axis] = static_cast<int64_t>(position);
    return g.transpose(g.reshape(x, along(forth, extents)), back);
  }

  /// Arranges indices that do not vary along the width, and drops that axis.
  Tensor applyToIndices(Tensor indices) const {
    for (int64_t axis : width)
      if (axis < indices.rank())
        indices = sliceAt(indices, axis, 0);
    Arrangement own = *this;
    llvm::erase_if(own.width, [&](int64_t axis) { return axis >= indices.rank(); });
    indices = own.apply(indices);
    return indices.getBuilder().reshape(indices, indices.extents().part(0, 2));
  }
};

Tensor scatterElements(const Node &n) {
  graph::Builder &g = n.g;
  int64_t rank = n.input(0, 1).rank(), axis = normalizeAxis(n.integer("axis", 0), rank);
  Tensor indices = n.inputOfRank(1, rank), updates = updatesOf(n, indices.extents());

  Extents whole = n[0].extents().with(axis, indices.extent(axis));
  for (auto [part, extent] : llvm::zip_equal(indices.extents(), whole))
    g.require(isLess(part, extent + 1), "the indices " + shown(indices.extents()) +
                                            " are larger than the data " + shown(n[0].extents()));
  Arrangement axes{{}, {axis}, {}};
  IndexPattern pattern = patternOf(indices);
  for (int64_t other : llvm::seq(rank)) {
    if (other == axis)
      continue;
    bool isWidth = !pattern.varies[other] && indices.extent(other) == whole[other];
    (isWidth ? axes.width : axes.rows).push_back(other);
    if (isWidth)
      indices = sliceAt(indices, other, 0);
  }
  Tensor positions = normalizeIndices(indices, n[0].extent(axis));

  // The indices may be smaller than the data along the other axes, so pad them with -1.
  if (updates.extents() != whole) {
    Extents padded = positions.extents();
    for (int64_t other : axes.rows)
      padded[other] = whole[other];
    positions = g.view(positions, padded, g.axes(rank), graph::scalarAttr(g.i32, -1));
    updates = g.view(updates, whole, g.axes(rank), graph::scalarAttr(updates.element(), 0));
  }
  Tensor result =
      reduceInto(n, axes.apply(n[0]), axes.applyToIndices(positions), axes.apply(updates));
  return axes.undo(result, n[0].extents());
}

Tensor scatterND(const Node &n) {
  graph::Builder &g = n.g;
  Extents extents = n[0].extents(), batch = n.input(1, 1).extents();
  int64_t depth = fixed(batch.pop_back_val(), "a length of the indices' last axis");
  if (depth > n[0].rank())
    refuse("an index has " + Twine(depth) + " coordinates, but the data has the shape " +
           shown(extents));
  Tensor updates = updatesOf(n, joined(batch, extents.part(depth)));
  if (Tensor mask = findMask(n); mask && n.string("reduction", "none") == "none")
    return scatterThroughMask(n, n[0], mask, updates);
  auto coordinates =
      llvm::map_to_vector(llvm::seq(depth), [&](int64_t axis) { return coordinateOf(n[1], axis); });
  auto patterns = llvm::map_to_vector(coordinates, patternOf);

  // A coordinate that only counts through a whole axis, like the ":" of x[:, i], selects nothing.
  Arrangement ofData, ofUpdates;
  for (int64_t axis : llvm::seq(depth)) {
    std::optional<int64_t> counted = patterns[axis].iotaAxis();
    auto follows = [&](const IndexPattern &pattern) { return pattern.varies[*counted]; };
    bool isWidth =
        counted && batch[*counted] == extents[axis] && llvm::count_if(patterns, follows) == 1;
    (isWidth ? ofData.width : ofData.cells).push_back(axis);
    if (isWidth)
      ofUpdates.width.push_back(*counted);
  }
  for (int64_t axis : llvm::seq(std::ssize(batch)))
    if (!llvm::is_contained(ofUpdates.width, axis))
      ofUpdates.cells.push_back(axis);
  ofData.width.append(axesFrom(depth, n[0].rank()));
  ofUpdates.width.append(axesFrom(std::ssize(batch), updates.rank()));

  Tensor positions = filled(g, {1, along(ofUpdates.cells, batch).count()}, g.i32, 0);
  for (int64_t axis : ofData.cells) {
    Tensor next = normalizeIndices(ofUpdates.applyToIndices(coordinates[axis]), extents[axis]);
    Tensor size = sizeAs(g, extents[axis], g.i32);
    positions = axis == ofData.cells[0]
                    ? next
                    : select(less(min(positions, next), 0.0), -1.0, positions * size + next);
  }
  return ofData.undo(reduceInto(n, ofData.apply(n[0]), positions, ofUpdates.apply(updates)),
                     extents);
}

/// Each element of the cache tests whether the update covers it.
Tensor tensorScatter(const Node &n) {
  Tensor cache = n.input(0, 2);
  int64_t rank = cache.rank(), axis = normalizeAxis(n.integer("axis", -2), rank);
  if (axis == 0)
    refuse("its axis is that of the batch");
  bool wraps = n.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  Extent capacity = cache.extent(axis), length = n.inputOfRank(1, rank).extent(axis);
  Tensor update = n.inputOfExtents(1, cache.extents().with(axis, length));
  n.g.require(isLess(length, capacity + 1), "the update is longer than the cache");

  Tensor offset = alongAxis(n.g.iota(capacity, n.g.i64), axis, rank);
  if (n.hasInput(2)) {
    Tensor starts = n.g.cast(n.inputOfExtents(2, {cache.extent(0)}), n.g.i64);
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
