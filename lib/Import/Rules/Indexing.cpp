// Operators that select elements by position.

#include "../Formulas/Axes.h"
#include "../Formulas/IndexPatterns.h"
#include "../Formulas/Positions.h"
#include "../Masks.h"

namespace pumice::onnx {
namespace {

/// Exporters write a sliding window, such as an STFT's frames, as a gather at evenly spaced
/// indices. This returns that as a view, and null for other indices.
Tensor takeEvenlySpaced(Tensor x, Tensor indices, int64_t axis) {
  graph::Builder &g = x.getBuilder();
  Index formula = patternOf(indices).formula;
  IndexSpace space(g.getContext(), indices.extents().bounds());
  if (!formula || !space.alwaysHolds({formula, x.extent(axis)}))
    return {};
  Extents extents =
      joined(x.extents().part(0, axis), indices.extents(), x.extents().part(axis + 1));
  Coordinates at = g.axes(std::ssize(extents));
  at[axis] = compose(formula, ArrayRef(at).slice(axis, indices.rank()))[0];
  at.erase(at.begin() + axis + 1, at.begin() + axis + indices.rank());
  return g.view(x, extents, at);
}

Tensor gather(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", 0), n[0].rank());
  Tensor view = n[1].rank() > 1 && !n.isConstant(0) ? takeEvenlySpaced(n[0], n[1], axis) : Tensor();
  return view ? view : checkedTake(n[0], n[1], axis);
}

Tensor gatherElements(const Node &n) {
  Tensor x = n.input(0, 1), indices = n.inputOfRank(1, x.rank());
  int64_t axis = normalizeAxis(n.integer("axis", 0), x.rank());
  for (int64_t other : llvm::seq(x.rank()))
    if (other != axis)
      n.g.require(isLess(indices.extent(other), x.extent(other) + 1),
                  "the indices " + shown(indices.extents()) + " are larger than the data " +
                      shown(x.extents()));
  return gatherAlong(x, indices.extents(), axis, checkedIndices(indices, x.extent(axis)));
}

Tensor gatherND(const Node &n) {
  Tensor x = n.input(0, 1), indices = n.input(1, 1);
  int64_t batch = n.integer("batch_dims", 0), last = indices.rank() - 1;
  int64_t count = fixed(indices.extent(last), "a number of coordinates");
  std::string misfit =
      "the indices " + shown(indices.extents()) + " do not suit the data " + shown(x.extents());
  if (batch < 0 || batch > last || count < 1 || batch + count > x.rank())
    refuse(misfit);
  for (int64_t axis : llvm::seq(batch))
    n.g.require(isEqual(x.extent(axis), indices.extent(axis)), misfit);

  Extents outer = indices.extents().part(0, last), inner = x.extents().part(batch + count);
  Extents indexed = x.extents().part(batch, batch + count);
  // The coordinates of a mask's elements are in range.
  Tensor mask = batch == 0 ? findMask(n) : Tensor();
  SmallVector<Tensor> coordinates;
  for (int64_t i : llvm::seq(count)) {
    Tensor column = sliceAt(indices, last, i);
    coordinates.push_back(n.g.reshape(mask ? column : checkedIndices(column, indexed[i]),
                                      joined(outer, Extents(inner.size(), 1))));
  }
  // A kernel may be unable to bind more than two index tensors, so combine them into one flat
  // index.
  if (count > 2) {
    Tensor flat = n.g.scalar(n.g.i32, 0);
    for (auto [coordinate, extent] : llvm::zip_equal(coordinates, indexed)) {
      Tensor position = n.g.cast(coordinate, n.g.i32), size = sizeAs(n.g, extent, n.g.i32);
      flat = flat * size + select(less(position, 0.0), position + size, position);
    }
    coordinates = {flat};
    x = n.g.reshape(x, joined(x.extents().part(0, batch), indexed.count(), inner));
  }

  Coordinates axes = n.g.axes(last + std::ssize(inner));
  SmallVector<graph::Position> at(axes.begin(), axes.begin() + batch);
  llvm::append_range(at, coordinates);
  at.append(axes.begin() + last, axes.end());
  Tensor result = n.g.gather(x, joined(outer, inner), at);
  if (mask)
    noteSelection(n, mask, result);
  return result;
}

Tensor reverseSequence(const Node &n) {
  Tensor x = n.input(0, 2);
  int64_t batch = n.integer("batch_axis", 1), time = n.integer("time_axis", 0);
  if (std::min(batch, time) != 0 || std::max(batch, time) != 1)
    refuse("one of 'batch_axis' and 'time_axis' must be 0, and the other 1");
  Tensor lengths = n.inputOfExtents(1, {x.extent(batch)});
  requireWithin(lengths, 0, x.extent(time), "a length is negative, or longer than the sequences");
  lengths = alongAxis(n.g.cast(lengths, n.g.i32), batch, x.rank());
  Tensor step = alongAxis(n.g.iota(x.extent(time), n.g.i32), time, x.rank());
  return gatherAlong(x, x.extents(), time, select(less(step, lengths), lengths - step - 1.0, step));
}

Tensor oneHot(const Node &n) {
  if (n[0].isFloat())
    n.g.keepFp32();
  int64_t rank = n[0].rank() + 1, axis = normalizeAxis(n.integer("axis", -1), rank);
  Extent depth = n.sizeInput(1);
  Extents extents = n[0].extents();
  extents.insert(extents.begin() + axis, 1);
  Tensor indices = n.g.cast(n.g.reshape(n[0], extents), n.g.i64);
  extents[axis] = depth;
  auto isAt = [&](Index position) { return equal(indices, n.g.index(extents, position, n.g.i64)); };
  Index position = n.g.axes(rank)[axis];
  Tensor values = n.inputOfExtents(2, {2});
  return select(max(isAt(position), isAt(position - depth)), sliceAt(values, 0, 1),
                sliceAt(values, 0, 0));
}

/// Returns column - row over the last two axes, which is the number of each element's diagonal.
Tensor diagonals(graph::Builder &g, const Extents &extents) {
  Coordinates axes = g.axes(std::ssize(extents));
  return g.index(extents, axes.back() - axes.end()[-2], g.i64);
}

Tensor trilu(const Node &n) {
  Tensor x = n.input(0, 2), diagonal = diagonals(n.g, x.extents());
  Tensor k = n.hasInput(1) ? n.scalarInput(1) : n.g.integer(0);
  bool isUpper = n.flag("upper", true);
  return select(isUpper ? lessEqual(k, diagonal) : lessEqual(diagonal, k), x, 0.0);
}

Tensor eyeLike(const Node &n) {
  Tensor diagonal = diagonals(n.g, n.inputOfRank(0, 2).extents());
  return n.g.cast(equal(diagonal, n.g.integer(n.integer("k", 0))), n.type("dtype", n[0].element()));
}

Rules rules() {
  return {
      {"EyeLike", eyeLike},   {"Gather", gather}, {"GatherElements", gatherElements},
      {"GatherND", gatherND}, {"OneHot", oneHot}, {"ReverseSequence", reverseSequence},
      {"Trilu", trilu},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
