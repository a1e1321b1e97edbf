#include "Positions.h"
#include "Formulas.h"

namespace pumice::onnx {

Tensor inputOfRank(const Node &n, size_t position, int64_t rank) {
  return ranked(n[position], rank, "input " + Twine(position));
}

Tensor inputOfExtents(const Node &n, size_t position, const Extents &extents) {
  return shaped(inputOfRank(n, position, std::ssize(extents)), extents, "input " + Twine(position));
}

Tensor scalarOperand(const Node &n, size_t position) {
  if (n[position].extents().count() != 1)
    refuse("input " + Twine(position) + " must have one element");
  return n.g.reshape(n[position], {});
}

Extent sizeOperand(const Node &n, size_t position) {
  if (!scalarOperand(n, position).isFloat())
    return n.sizesInput(position)[0];
  double size = n.realInput(position)[0];
  if (!(std::abs(size) <= graph::kMaxElements))
    refuse("input " + Twine(position) + " is no size");
  return static_cast<int64_t>(size);
}

Extents joined(Extents first, const Extents &second) {
  first.append(second);
  return first;
}

Tensor sizeAs(graph::Builder &g, const Extent &size, Type type) {
  if (type == g.i32 && !size.isFixed())
    return g.index({}, size.toIndex(g.getContext()), type);
  return g.cast(g.integer(size), type);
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
  Tensor rest = position - position / period * period;
  return select(less(rest, 0.0), rest + period, rest);
}

Tensor reflectInto(Tensor position, const Extent &extent, bool repeatsEnds) {
  Extent mirror = extent * 2 - (repeatsEnds ? 1 : 2);
  Tensor rest = wrapInto(position, mirror + (repeatsEnds ? 1 : 0));
  return min(rest, sizeAs(position.getBuilder(), mirror, position.element()) - rest);
}

Tensor takeAlongAxes(Tensor x, ArrayRef<std::pair<int64_t, Tensor>> positions) {
  // With the source and the result, two fill the four buffers that every device can bind.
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

} // namespace pumice::onnx
