// RoiAlign and MaxRoiPool, which pool regions of interest into bins. Intermediate tensors are
// [region, channel, row, column, sample].

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Interpolation.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// A run fails if a bin needs more samples than this.
constexpr int64_t kMaxSamples = 1 << 16;
/// The elements that one pass reads for each bin, when the number of samples depends on the
/// regions.
constexpr int64_t kReadsPerPass = 16;

/// Pools a subset of each bin's samples, given a vector of their numbers.
using Pass = function_ref<Tensor(Tensor samples)>;

/// Builds a loop that combines passes until it has covered the bin with the most samples.
Tensor inPasses(graph::Builder &g, Function combiner, const Extents &result, Tensor counts,
                int64_t samplesPerPass, Pass pass) {
  Tensor most = g.reshape(g.reduce(Function::Max, counts, axesFrom(0, counts.rank())), {});
  Extent samples = g.readSize(most, {1, kMaxSamples + 1});
  g.require(isLess(samples, kMaxSamples + 1),
            "a region has bins of more than " + Twine(kMaxSamples) + " samples");
  Tensor nothing = g.scalar(graph::identityOf(combiner, g.f32));
  auto body = [&](const Extent &step, ArrayRef<Value> carried) {
    Tensor numbers = g.index({samplesPerPass}, g.axes(1)[0] + step * samplesPerPass, g.i32);
    return graph::Iteration{{g.map(combiner, {pass(numbers), carried[0]})}};
  };
  return g.wrap(
      g.loop(ceilDiv(samples, samplesPerPass), {}, {g.broadcast(nothing, result)}, body)[0]);
}

Tensor perRegion(Tensor x) { return x.getBuilder().reshape(x, {x.extent(0), 1, 1, 1, 1}); }

Tensor columnOf(graph::Builder &g, Tensor regions, int64_t column) {
  return perRegion(g.cast(g.slice(regions, 1, column, 1), g.f32));
}

Tensor binNumbers(graph::Builder &g, const Extents &result, int64_t axis) {
  return alongAxis(g.iota(result[2 + axis], g.i32), 2 + axis, 5);
}

Extents pooledExtents(Tensor x, Tensor regions, ArrayRef<int64_t> bins) {
  if (bins[0] < 1 || bins[1] < 1)
    refuse("it pools to the shape " + toString(bins));
  Extents extents = {regions.extent(0), x.extent(1), bins[0], bins[1]};
  graph::checkExtents(extents);
  return extents;
}

Tensor roiAlign(const Node &n) {
  graph::Builder g = inFp32(n.g);
  Tensor x = n.inputOfRank(0, 4);
  Tensor regions = n.inputOfExtents(1, {n.inputOfRank(1, 2).extent(0), 4});
  Tensor batch =
      n.g.reshape(n.inputOfExtents(2, {regions.extent(0)}), {regions.extent(0), 1, 1, 1, 1, 1});
  requireWithin(n[2], 0, x.extent(0) - 1, "a region's batch index is out of range");
  Shape bins = {n.integer("output_height", 1), n.integer("output_width", 1)};
  Extents result = pooledExtents(x, regions, bins);
  auto combiner = n.choice<Function>("mode", {{"avg", Function::Add}, {"max", Function::Max}});
  bool isCentred =
      n.opset >= 16 && n.choice<bool>("coordinate_transformation_mode",
                                      {{"half_pixel", true}, {"output_half_pixel", false}});
  int64_t ratio = n.integer("sampling_ratio", 0);
  if (ratio < 0 || ratio > kMaxSamples / std::max<int64_t>(ratio, 1))
    refuse("'sampling_ratio' is " + Twine(ratio) + ", which is out of range");

  std::array<Tensor, 2> starts, binSizes, grids;
  for (int64_t axis : {0, 1}) {
    auto corner = [&](int64_t column) {
      return columnOf(g, regions, column) * n.real("spatial_scale", 1) - (isCentred ? 0.5 : 0.0);
    };
    auto parts = static_cast<double>(bins[axis]);
    starts[axis] = corner(1 - axis);
    Tensor size = corner(3 - axis) - starts[axis];
    size = isCentred ? size : max(size, 1.0);
    binSizes[axis] = size / parts;
    // GPU division is inexact, so a multiplication decides whether to round up.
    Tensor nearest = round(binSizes[axis]);
    Tensor adaptive = select(less(nearest * parts, size), nearest + 1.0, nearest);
    grids[axis] = ratio > 0 ? g.scalar(g.f32, static_cast<double>(ratio))
                            : select(less(0.0, adaptive), adaptive, 0.0);
  }
  Tensor counts = g.cast(min(grids[0] * grids[1], kMaxSamples + 1.0), g.i32);

  auto pass = [&](Tensor numbers) {
    // Past a bin's last sample, a maximum repeats that sample, and an average gives it no weight.
    Tensor samples = min(g.wrap(numbers), counts - 1.0);
    Tensor isWeighed = combiner == Function::Add ? less(numbers, counts) : less(0.0, counts);
    Tensor across = g.cast(max(grids[1], 1.0), g.i32), row = samples / across;
    SmallVector<Tensor> coordinates;
    for (auto [axis, place] : {std::pair(0, row), {1, samples - row * across}}) {
      Tensor within = (g.cast(place, g.f32) + 0.5) * binSizes[axis] / max(grids[axis], 1.0);
      Tensor at =
          starts[axis] + g.cast(binNumbers(g, result, axis), g.f32) * binSizes[axis] + within;
      isWeighed = min(isWeighed, liesWithin(at + 1.0, x.extent(2 + axis) + 2));
      coordinates.push_back(clampInto(at, x.extent(2 + axis)));
    }
    Taps taps = tapsAround(coordinates, x.extents().part(2), Filter::Linear, Border::Edge);
    Tensor share = g.cast(isWeighed, g.f32);
    if (combiner == Function::Add)
      share = share / g.cast(max(counts, 1.0), g.f32);
    taps.weights = taps.weights * g.reshape(share, joined(share.extents(), {1}));
    return reduceLast(combiner, weighTaps(x, batch, taps), 2);
  };
  constexpr int64_t kTaps = 4;
  Tensor y = ratio > 0 ? pass(g.iota(ratio * ratio, g.i32))
                       : inPasses(n.g, combiner, result, counts, kReadsPerPass / kTaps, pass);
  return n.g.cast(y, x.element());
}

Tensor maxRoiPool(const Node &n) {
  // Corners are clamped to this, so that their products with a bin's number fit in 32 bits.
  constexpr double kFar = 1 << 20;
  constexpr int64_t kMaxBins = 512;
  graph::Builder g = inFp32(n.g);
  Tensor x = n.inputOfRank(0, 4);
  Tensor regions = n.inputOfExtents(1, {n.inputOfRank(1, 2).extent(0), 5});
  Shape bins = listOf(2, n.integers("pooled_shape"), "pooled_shape");
  Extents result = pooledExtents(x, regions, bins);
  if (std::max(bins[0], bins[1]) > kMaxBins)
    unsupported("with more than " + Twine(kMaxBins) + " bins along an axis");

  std::array<Tensor, 2> firsts, lengths;
  for (int64_t axis : {0, 1}) {
    auto corner = [&](int64_t column) {
      Tensor at =
          max(atMost(columnOf(g, regions, column) * n.real("spatial_scale", 1), kFar), -kFar);
      return g.cast(select(less(at, 0.0), at - 0.5, at + 0.5), g.i32);
    };
    auto parts = static_cast<double>(bins[axis]);
    Tensor start = corner(2 - axis), size = max(corner(4 - axis) - start + 1.0, 1.0);
    Tensor bin = binNumbers(g, result, axis);
    Extent borders = x.extent(2 + axis) + 1;
    firsts[axis] = clampInto(start + bin * size / parts, borders);
    lengths[axis] =
        clampInto(start + ((bin + 1.0) * size + (parts - 1)) / parts, borders) - firsts[axis];
  }
  Tensor counts = lengths[0] * lengths[1], batch = g.cast(columnOf(g, regions, 0), g.i32);
  requireWithin(batch, 0, x.extent(0) - 1, "a region's batch index is out of range");

  auto pass = [&](Tensor numbers) {
    Tensor samples = min(numbers, counts - 1.0), row = samples / max(lengths[1], 1.0);
    Tensor positions =
        (firsts[0] + row) * sizeAs(g, x.extent(3), g.i32) + firsts[1] + samples - row * lengths[1];
    return reduceLast(Function::Max, n.g.cast(readImages(x, batch, positions), g.f32));
  };
  Tensor y = inPasses(n.g, Function::Max, result, counts, kReadsPerPass, pass);
  Tensor isEmpty = g.reshape(equal(counts, 0.0), counts.extents().part(0, 4));
  return n.g.cast(select(isEmpty, 0.0, y), x.element());
}

Rules rules() { return {{"MaxRoiPool", maxRoiPool}, {"RoiAlign", roiAlign}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
