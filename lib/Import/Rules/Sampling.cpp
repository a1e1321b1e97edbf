// Operators that sample images at coordinates computed at run time.

#include "../Formulas/Axes.h"
#include "../Formulas/Interpolation.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Reductions.h"
#include "../Formulas/Window.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

Tensor gridSample(const Node &n) {
  Tensor x = n.input(0, 3);
  Extents space = x.extents().part(2);
  int64_t axes = std::ssize(space);
  Extents points = n.inputOfRank(1, x.rank()).extents().part(1, axes + 1);
  bool aligns = n.flag("align_corners");
  auto filter = n.choice<Filter>("mode", {{"linear", Filter::Linear},
                                          {"bilinear", Filter::Linear},
                                          {"nearest", Filter::Nearest},
                                          {"cubic", Filter::Cubic},
                                          {"bicubic", Filter::Cubic}});
  auto border = n.choice<Border>(
      "padding_mode", {{"zeros", Border::Zeros},
                       {"border", Border::Edge},
                       {"reflection", aligns ? Border::ReflectAtCentres : Border::ReflectAtEdges}});

  graph::Builder g = inFp32(n.g);
  Tensor grid = n.inputOfExtents(1, joined(x.extent(0), points, {axes}));
  SmallVector<Tensor> coordinates;
  for (int64_t axis : llvm::seq(axes)) {
    // The grid lists the innermost axis first, and runs from -1 to 1.
    Tensor unit = g.cast(g.slice(grid, axes + 1, axes - 1 - axis, 1), g.f32);
    unit = g.reshape(unit, joined({x.extent(0), 1}, points));
    Tensor doubled = (unit + 1.0) * sizeAs(g, space[axis] - (aligns ? 1 : 0), g.f32);
    coordinates.push_back((aligns ? doubled : doubled - 1.0) * 0.5);
  }
  Taps taps = tapsAround(coordinates, space, filter, border);
  Index batch = g.axes(1)[0];
  if (filter == Filter::Nearest) {
    Tensor values = readImages(x, batch, taps.positions);
    values = select(equal(n.g.broadcast(taps.weights, values.extents()), 0.0), 0.0, values);
    return n.g.reshape(values, values.extents().part(0, x.rank()));
  }
  if (!x.isFloat())
    unsupported("that interpolates integers");
  return n.g.cast(reduceLast(Function::Add, weighTaps(x, batch, taps)), x.element());
}

Tensor affineGrid(const Node &n) {
  graph::Builder &g = n.g;
  g.keepFp32();
  Extents size = n.sizesInput(1);
  if (size.size() != 4 && size.size() != 5)
    refuse("the size " + size.str() + " needs 4 or 5 entries");
  int64_t axes = std::ssize(size) - 2;
  Tensor theta = n.inputOfExtents(0, {size[0], axes, axes + 1});
  Extents extents = joined(size[0], size.part(2), {axes});
  Coordinates at = g.axes(axes + 2);
  auto column = [&](int64_t j) {
    return g.cast(g.view(theta, extents, {at.front(), at.back(), at.front() * 0 + j}), g.f32);
  };

  Tensor grid = column(axes);
  for (int64_t j : llvm::seq(axes)) {
    Extent length = extents[axes - j];
    Extent span = max(length - (n.flag("align_corners") ? 1 : 0), 1);
    Tensor offset = g.cast(g.index(extents, at[axes - j] * 2 + 1 - length, g.i32), g.f32);
    grid = grid + column(j) * (offset / sizeAs(g, span, g.f32));
  }
  return g.cast(grid, theta.element());
}

/// Gathers each window's samples along a new axis, as in im2col. An ordinary convolution then
/// reduces over that axis.
Tensor deformConv(const Node &n) {
  Tensor x = n.input(0, 3), filter = n.inputOfRank(1, x.rank());
  PaddedWindow window = readFilterWindow(n, x, filter);
  int64_t axes = x.rank() - 2, places = product(window.extents);
  int64_t channels = fixed(x.extent(1), "a number of channels");
  int64_t groups = n.integer("offset_group", 1);
  if (groups < 1 || groups > channels || channels % groups != 0)
    refuse("its " + Twine(channels) + " channels do not divide into " + Twine(groups) + " groups");

  // The samples are indexed by [batch, offset group, tap, output...].
  graph::Builder g = inFp32(n.g);
  Extents samples = joined({x.extent(0), groups, places}, window.result);
  Tensor offsets = n.inputOfExtents(2, joined({samples[0], groups * places * axes}, window.result));
  Coordinates at = g.axes(axes + 3);
  Coordinates place =
      IndexSpace(g.getContext(), samples.bounds()).delinearize(at[2], window.extents);
  SmallVector<Tensor> coordinates;
  for (int64_t axis : llvm::seq(axes)) {
    Coordinates from = {at[0], (at[1] * places + at[2]) * axes + axis};
    from.append(at.begin() + 3, at.end());
    Index regular = at[3 + axis] * window.strides[axis] + place[axis] * window.dilations[axis] -
                    window.padsBefore[axis];
    coordinates.push_back(g.cast(g.view(offsets, samples, from), g.f32) +
                          g.cast(g.index(samples, regular, g.i32), g.f32));
  }
  Taps taps = tapsAround(coordinates, x.extents().part(2), Filter::Linear, Border::Zeros);
  if (n.hasInput(4)) {
    Tensor mask = n.inputOfExtents(4, joined({samples[0], groups * places}, window.result));
    taps.weights = taps.weights * g.cast(g.reshape(mask, joined(samples, {1})), g.f32);
  }
  // Repeat each offset group for its channels. A single group just broadcasts.
  int64_t times = groups == 1 ? 1 : channels / groups;
  for (Tensor *table : {&taps.positions, &taps.weights})
    *table = repeatEach(n.g.wrap(*table), 1, times, groups * times);
  Tensor columns = n.g.cast(reduceLast(Function::Add, weighTaps(x, at[0], taps)), x.element());

  Shape ones(axes + 1, 1), extents = ones;
  extents[0] = places;
  Tensor y =
      n.g.conv(columns, n.g.reshape(filter, joined(filter.extents().part(0, 2), Extents(extents))),
               {extents, ones, ones, Shape(axes + 1, 0), joined({1}, window.result)});
  return n.g.reshape(withBias(n, y, 3), joined(y.extents().part(0, 2), window.result));
}

Rules rules() {
  return {{"AffineGrid", affineGrid}, {"DeformConv", deformConv}, {"GridSample", gridSample}};
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
