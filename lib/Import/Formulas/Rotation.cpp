#include "Rotation.h"

namespace pumice::onnx {

Tensor Rotation::operator()(Tensor x) const {
  if (features < 2 || features > width || features % 2 != 0)
    refuse(Twine(features) + " of a head's " + Twine(width) + " features cannot turn in pairs");
  graph::Builder &g = x.getBuilder();
  Extents extents = x.extents();
  Coordinates at = g.axes(x.rank());
  auto simplify = [space = IndexSpace(g.getContext(), extents.bounds())](Index index) {
    return space.simplify(index);
  };
  int64_t pairs = features / 2;
  Index feature = at.back() % width, rotating = feature % features;
  Index pair = simplify(isInterleaved ? rotating.floorDiv(2) : rotating % pairs);
  Index side = simplify(isInterleaved ? rotating % 2 : rotating.floorDiv(pairs));
  Coordinates partner = at;
  partner.back() = at.back() + (1 - side * 2) * (isInterleaved ? 1 : pairs);

  auto spread = [&](Tensor factors) {
    bool isShared = ranked(factors, 3, "a cache").extent(0) == 1;
    factors =
        shaped(factors, {isShared ? 1 : extents[0], x.extent(-2), pairs}, "a cache, by token,");
    return g.view(factors, extents, {at[0] * (isShared ? 0 : 1), at.end()[-2], pair});
  };
  Tensor across = g.view(x, extents, partner) * spread(sines);
  Tensor isFirst = equal(g.index(extents, side, g.i32), 0.0);
  Tensor rotated = x * spread(cosines) + select(isFirst, -across, across);
  if (features == width)
    return rotated;
  return select(less(g.index(extents, feature, g.i32), static_cast<double>(features)), rotated, x);
}

} // namespace pumice::onnx
