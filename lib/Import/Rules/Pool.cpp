// Pooling operators, over sliding windows and over whole images.

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Reductions.h"
#include "../Formulas/SortScan.h"
#include "../Formulas/Window.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

Shape spatialAxes(const Node &n) { return axesFrom(2, n.input(0, 2).rank()); }

int64_t readExponent(const Node &n) {
  int64_t p = n.integer("p", 2);
  if (p < 1)
    refuse("'p' must be at least 1");
  return p;
}

Tensor lpPool(const Node &n) {
  PaddedWindow window = readPoolWindow(n);
  auto p = static_cast<double>(readExponent(n));
  if (p == 1)
    return pool(Function::Add, abs(n[0]), window);
  // The powers are stored in memory, and may overflow fp16 even where the result does not.
  n.g.keepFp32();
  Tensor x = n.g.cast(n[0], n.g.f32);
  Tensor sums = pool(Function::Add, p == 2 ? x * x : pow(abs(x), p), window);
  return n.g.cast(p == 2 ? sqrt(sums) : pow(sums, 1 / p), n[0].element());
}

/// Returns the row-major position of the first maximum in each window.
Tensor findMaxima(Tensor x, Tensor maxima, const PaddedWindow &window) {
  graph::Builder &g = x.getBuilder();
  int64_t axes = x.rank() - 2;
  Extents extents = joined(maxima.extents(), Extents(window.extents));
  Coordinates variables = g.axes(x.rank() + axes), at = g.axes(x.rank());
  for (int64_t axis : llvm::seq(axes))
    at[2 + axis] = at[2 + axis] * window.strides[axis] - window.padsBefore[axis] +
                   variables[x.rank() + axis] * window.dilations[axis];
  Index flat =
      IndexSpace(g.getContext(), x.extents().bounds()).linearize(g.axes(x.rank()), x.extents());
  constexpr auto kNowhere = static_cast<double>(graph::kMaxElements);
  Tensor positions =
      g.view(g.index(x.extents(), flat, g.i32), extents, at, graph::scalarAttr(g.i32, kNowhere));
  Tensor values = g.view(x, extents, at, graph::scalarAttr(x.element(), 0));
  Tensor isLower =
      losesTo(Function::Max, values, g.reshape(maxima, joined(maxima.extents(), Extents(axes, 1))));
  return reduceLast(Function::Min, select(isLower, kNowhere, positions), axes);
}

/// Converts positions to column-major order within each image.
Tensor toColumnMajor(Tensor positions, const Extents &space) {
  graph::Builder &g = positions.getBuilder();
  Tensor within = g.scalar(g.i32, 0);
  for (const Extent &extent : llvm::reverse(space)) {
    Tensor size = sizeAs(g, extent, g.i32), rest = positions / size;
    within = within * size + (positions - rest * size);
    positions = rest;
  }
  return positions * sizeAs(g, space.count(), g.i32) + within;
}

Outputs maxPool(const Node &n) {
  PaddedWindow window = readPoolWindow(n);
  if (!n.needsOutput(1))
    return pool(Function::Max, n[0], window);
  // findMaxima() compares elements with the maxima, which fails if those were rounded to fp16.
  n.g.keepFp32();
  Tensor maxima = pool(Function::Max, n[0], window), positions = findMaxima(n[0], maxima, window);
  if (n.flag("storage_order"))
    positions = toColumnMajor(positions, n[0].extents().part(2));
  return {maxima, n.g.cast(positions, n.g.i64)};
}

Tensor maxUnpool(const Node &n) {
  Tensor x = n.input(0, 3), indices = n.inputOfExtents(1, x.extents());
  PaddedWindow window =
      readWindowAttributes(n, x.rank() - 2, n.integers("kernel_shape").value_or(Shape()));
  Extents extents = x.extents();
  for (int64_t axis : llvm::seq(x.rank() - 2))
    extents[2 + axis] = (extents[2 + axis] - 1) * window.strides[axis] + window.span(axis) -
                        window.padsBefore[axis] - window.padsAfter[axis];
  if (n.hasInput(2))
    extents = listOf(extents.size(), n.sizes("output_shape", 2), "output_shape");
  graph::checkExtents(extents);
  requireWithin(indices, 0, extents.count() - 1, "an index lies outside the result");
  Extent count = x.extents().count();
  Tensor zeros = filled(n.g, {1, extents.count(), 1}, x.element(), 0);
  return n.g.reshape(
      scatter(zeros, n.g.reshape(indices, {1, count}), n.g.reshape(x, {1, count, 1})), extents);
}

Rules rules() {
  return {
      {"AveragePool", [](const Node &n) { return averagePool(n, n[0]); }},
      {"GlobalAveragePool", [](const Node &n) { return mean(n[0], spatialAxes(n)); }},
      {"GlobalLpPool", [](const Node &n) { return norm(n[0], spatialAxes(n), readExponent(n)); }},
      {"GlobalMaxPool", [](const Node &n) { return largest(n[0], spatialAxes(n)); }},
      {"LpPool", lpPool},
      {"MaxPool", maxPool},
      {"MaxUnpool", maxUnpool},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
