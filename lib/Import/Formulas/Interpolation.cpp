#include "Interpolation.h"

#include "Elements.h"
#include "Positions.h"

namespace pumice::onnx {

Tensor filterWeight(Filter filter, Tensor distance, double cubicSlope) {
  Tensor x = abs(distance);
  if (filter == Filter::Linear)
    return max(1.0 - x, 0.0);
  Tensor near = (x * (cubicSlope + 2) - (cubicSlope + 3)) * x * x + 1.0;
  Tensor rest = max(2.0 - x, 0.0);
  return select(less(x, 1.0), near, (x - 1.0) * rest * rest * cubicSlope);
}

Taps tapsAround(ArrayRef<Tensor> coordinates, const Extents &space, Filter filter, Border border) {
  // An f32 of this magnitude or more has no fraction.
  constexpr double kFar = 1 << 23;
  graph::Builder &g = coordinates[0].getBuilder();
  auto width = static_cast<int64_t>(filter);
  int64_t count = 1;
  Tensor all = coordinates[0];
  for (Tensor coordinate : coordinates) {
    all = g.broadcast(all, coordinate.extents());
    count *= width;
    graph::checkExtents({count});
  }
  Extents extents = joined(all.extents(), {count});
  Index tap = g.axes(std::ssize(extents)).back();

  Taps taps{g.scalar(g.i32, 0), g.scalar(g.f32, 1)};
  for (auto [coordinate, extent] : llvm::zip_equal(coordinates, space)) {
    Tensor x = g.reshape(max(atMost(coordinate, kFar), -kFar), joined(coordinate.extents(), {1}));
    x = g.broadcast(x, extents);
    count /= width;
    Tensor position;
    if (filter == Filter::Nearest) {
      position = g.cast(round(x), g.i32);
    } else {
      Tensor step = g.index(extents, tap.floorDiv(count) % width - (width / 2 - 1), g.i32);
      position = g.cast(floor(x), g.i32) + step;
      taps.weights = taps.weights * filterWeight(filter, x - g.cast(position, g.f32), kCubicSlope);
    }
    if (border == Border::Zeros)
      taps.weights = select(liesWithin(position, extent), taps.weights, 0.0);
    position = border == Border::Zeros || border == Border::Edge
                   ? clampInto(position, extent)
                   : reflectInto(position, extent, border == Border::ReflectAtEdges);
    taps.positions = taps.positions * sizeAs(g, extent, g.i32) + position;
  }
  return taps;
}

Tensor readImages(Tensor images, const graph::Position &batch, Tensor positions) {
  graph::Builder &g = images.getBuilder();
  Extents from = images.extents(), to = positions.extents().with(1, from[1]);
  // With a single image, the kernel saves the binding of the batch indices.
  graph::Position image = from[0] == 1 ? getAffineConstantExpr(0, g.getContext()) : batch;
  return g.gather(g.reshape(images, {from[0], from[1], from.part(2).count()}), to,
                  {image, g.axes(2)[1], positions});
}

Tensor weighTaps(Tensor images, const graph::Position &batch, const Taps &taps) {
  graph::Builder &g = images.getBuilder();
  Tensor values = g.cast(readImages(images, batch, taps.positions), g.f32);
  // Skip taps of zero weight, so that an infinity on the edge does not turn the padding into NaN.
  Tensor weights = g.broadcast(taps.weights, values.extents());
  return select(equal(weights, 0.0), 0.0, values * weights);
}

} // namespace pumice::onnx
