#include "Positions.h"

#include "Elements.h"
#include "pumice/Graph/Analysis/Ranges.h"
#include "pumice/Graph/Constants/Constants.h"

namespace pumice::onnx {

Tensor sizeAs(graph::Builder &g, const Extent &size, Type type) {
  if (type == g.i32 && !size.isFixed())
    return g.index({}, size.toIndex(g.getContext()), type);
  return g.cast(g.integer(size), type);
}

Tensor positionsAlong(Tensor x, int64_t axis) {
  graph::Builder &g = x.getBuilder();
  return g.index(x.extents(), g.axes(x.rank())[axis], g.i32);
}

Tensor clampInto(Tensor position, const Extent &extent) {
  return max(min(position, sizeAs(position.getBuilder(), extent - 1, position.element())), 0.0);
}

Tensor liesWithin(Tensor position, const Extent &extent) {
  Tensor last = sizeAs(position.getBuilder(), extent - 1, position.element());
  return min(lessEqual(0.0, position), lessEqual(position, last));
}

Tensor wrapInto(Tensor position, const Extent &extent) {
  Tensor period = sizeAs(position.getBuilder(), max(extent, 1), position.element());
  Tensor rest = remainder(position, period);
  return select(less(rest, 0.0), rest + period, rest);
}

Tensor reflectInto(Tensor position, const Extent &extent, bool repeatsEnds) {
  Extent mirror = extent * 2 - (repeatsEnds ? 1 : 2);
  Tensor rest = wrapInto(position, mirror + (repeatsEnds ? 1 : 0));
  return min(rest, sizeAs(position.getBuilder(), mirror, position.element()) - rest);
}

void requireWithin(Tensor x, const Extent &first, const Extent &last, const Twine &message) {
  graph::Builder &g = x.getBuilder();
  if (x.element() != g.i32 && x.element() != g.i64)
    refuse("its indices must be int32 or int64");
  if (x.extents().count() == 0 ||
      graph::Ranges().of(x).liesWithin(static_cast<double>(first.range().max),
                                       static_cast<double>(last.range().min)))
    return;
  // Constant indices are replaced by their two extremes, which are few enough for the host.
  if (graph::isConstant(x)) {
    // An index beyond this is out of range for any axis, and clamping it keeps extents from
    // wrapping.
    constexpr int64_t kFar = 2 * graph::kMaxElements;
    auto [least, most] = std::ranges::minmax(graph::evaluateIntegers(x));
    x = g.integers({std::clamp(least, -kFar, kFar), std::clamp(most, -kFar, kFar)});
  }
  g.requireAll(
      min(lessEqual(sizeAs(g, first, x.element()), x), lessEqual(x, sizeAs(g, last, x.element()))),
      message);
}

Tensor checkedIndices(Tensor indices, const Extent &extent) {
  std::string size = extent.isFixed() ? " of " + extent.str() + " elements" : "";
  requireWithin(indices, -extent, extent - 1, "an index is out of range for an axis" + size);
  return indices;
}

Tensor checkedTake(Tensor x, Tensor indices, int64_t axis) {
  return x.getBuilder().take(x, checkedIndices(indices, x.extent(axis)), axis);
}

Tensor takeAlongAxes(Tensor x, ArrayRef<std::pair<int64_t, Tensor>> positions) {
  // Every device can bind four buffers: the source, the result and two vectors of positions.
  constexpr size_t kAtOnce = 2;
  graph::Builder &g = x.getBuilder();
  for (size_t first = 0; first < positions.size(); first += kAtOnce) {
    Extents extents = x.extents();
    auto at = llvm::to_vector_of<graph::Position>(g.axes(x.rank()));
    for (auto [axis, vector] : positions.drop_front(first).take_front(kAtOnce)) {
      extents[axis] = vector.extent(0);
      at[axis] = alongAxis(vector, axis, x.rank());
    }
    x = g.gather(x, extents, at);
  }
  return x;
}

Tensor gatherAlong(Tensor x, const Extents &extents, int64_t axis, Tensor positions) {
  auto at = llvm::to_vector_of<graph::Position>(x.getBuilder().axes(x.rank()));
  at[axis] = positions;
  return x.getBuilder().gather(x, extents, at);
}

} // namespace pumice::onnx
