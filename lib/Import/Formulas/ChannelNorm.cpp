// A norm over a few large groups would keep a few workgroups busy, and would read across the
// texels of channels. So it takes three kernels, which keep the channels where they are:
//
// 1. Each channel is cut into parts. One pass finds each part's sum, and the sum of its squared
//    deviations from its own mean.
// 2. Chan's formula merges the parts of a group into its mean and its variance.
// 3. Element-wise ops subtract and scale.
//
// No step subtracts the square of a mean from a mean of squares, which would lose the variance of
// values that are far from 0.

#include "ChannelNorm.h"

#include "Axes.h"
#include "Positions.h"
#include "Reductions.h"

namespace pumice::onnx {
namespace {

/// One team of 128 threads holds this many vec4s in registers, and then reads them only once.
constexpr int64_t kShortRow = 1024;
/// So many parts, over all channels, fill the largest GPUs.
constexpr int64_t kBusyParts = 1 << 16;
/// A part of this length makes results that are a sixteenth of its own size in fp16.
constexpr int64_t kPartLength = 64;
/// With at most so many parts in a group, split-rows leaves the merge as one kernel.
constexpr int64_t kMaxMerged = 2048;
/// Shorter channels have nothing to gain from being cut in two.
constexpr int64_t kLeastPixels = 16;

/// How a channel is cut. The pixels of one part are `stride` apart along `axis`, and agree along
/// all later axes. So neighbouring parts are neighbours in memory, and locating a pixel takes no
/// division. For 64 x 64 pixels in 128 parts, a part is every other pixel of one column.
struct Cut {
  int64_t axis, stride;
};

Cut chooseCut(const Extents &extents, int64_t groups) {
  Shape shape = extents.bounds();
  int64_t parts =
      std::min({kBusyParts / (shape[0] * shape[1]), extents.part(2).count().bound() / kPartLength,
                // A single wide group must not starve the first kernel of threads.
                std::max<int64_t>(kMaxMerged * groups / shape[1], kPartLength)});
  Cut cut{std::ssize(shape) - 1, std::clamp<int64_t>(parts, 2, kMaxMerged)};
  for (; cut.axis > 2 && shape[cut.axis] <= cut.stride; --cut.axis)
    cut.stride /= shape[cut.axis];
  // Parts of equal length need no mask.
  for (int64_t stride = cut.stride; stride > std::max<int64_t>(cut.stride / 2, 1); --stride)
    if (shape[cut.axis] % stride == 0)
      return {cut.axis, stride};
  return cut;
}

/// Each has an element for each part. `counts` broadcasts to the others.
struct Moments {
  Tensor counts, sums, squaredDeviations;
};

Moments measureParts(Tensor x, Cut cut) {
  // Keeps the quotients of an empty part at 0, and changes no other count.
  constexpr double kTiny = 1e-30;
  graph::Builder &g = x.getBuilder();
  Extent length = x.extent(cut.axis);
  Tensor parts = g.splitAxis(x, cut.axis, cut.stride, graph::scalarAttr(g.f32, 0));
  Extents extents = parts.extents();
  Shape within = axesFrom(2, cut.axis + 1);
  Tensor sums = sum(parts, within);

  Extents alongCut(x.rank() - cut.axis, 1);
  alongCut[0] = cut.stride;
  Coordinates own = g.axes(2);
  Index steps = (cut.stride - 1 - own[0] + length).floorDiv(cut.stride);
  Tensor counts =
      g.cast(g.index(alongCut, steps * extents.part(2, cut.axis).count(), g.i32), g.f32) + kTiny;

  // Deviations are first taken from the part's first pixel, so both sums need only one pass. That
  // pixel is one of n, so the correction below cancels at most a factor of n.
  Coordinates first = g.axes(parts.rank());
  for (int64_t axis : within)
    first[axis] = first[axis] * 0;
  Tensor pivots = g.view(parts, sums.extents(), first), offsets = parts - pivots;
  if (length % cut.stride != 0) {
    Tensor position =
        g.index(joined({extents[cut.axis]}, alongCut), own[0] * cut.stride + own[1], g.i32);
    offsets = select(less(position, sizeAs(g, length, g.i32)), offsets, 0.0);
  }
  Tensor drift = sums - counts * pivots;
  return {counts, sums, max(sum(offsets * offsets, within) - drift * drift / counts, 0.0)};
}

} // namespace

bool normalizesInParts(const Extents &extents, int64_t groups) {
  if (extents.size() < 3 || !extents[1].isFixed() || extents.count().bound() == 0 ||
      extents.count().bound() > graph::kMaxElements / 2)
    return false;
  // The vec4s of an instance norm hold four channels, and those of a group norm four pixels.
  int64_t pixels = extents.part(2).count().bound(), width = extents[1].bound() / groups;
  return pixels >= kLeastPixels && (width == 1 ? pixels : pixels * width / 4) > kShortRow;
}

Tensor normalizeInParts(Tensor x, int64_t groups, double epsilon) {
  graph::Builder &g = x.getBuilder();
  int64_t width = x.extent(1).bound() / groups;
  Moments moments = measureParts(x, chooseCut(x.extents(), groups));

  // The merge's operands and results are stored in f32. The feature map need not be.
  graph::Builder exact(g.getRewriter(), {g.getLocation(), /*keepsFp32=*/true});
  Extents grouped = joined({x.extent(0), groups, width}, moments.sums.extents().part(2));
  Shape within = axesFrom(2, std::ssize(grouped));
  Tensor sums = exact.reshape(moments.sums, grouped), counts = exact.wrap(moments.counts);
  Tensor total = sizeAs(exact, x.extents().part(2).count() * width, g.f32);
  Tensor mean = sum(sums, within) / total, drift = sums - counts * mean;
  Tensor spread = exact.reshape(moments.squaredDeviations, grouped) + drift * drift / counts;
  Tensor scale = 1.0 / sqrt(sum(spread, within) / total + epsilon);

  Extents channels(x.rank(), 1);
  channels[0] = x.extent(0);
  channels[1] = x.extent(1);
  Coordinates axes = g.axes(2), at(grouped.size(), axes[0] * 0);
  at[0] = axes[0];
  at[1] = axes[1].floorDiv(width);
  return (x - g.view(mean, channels, at)) * g.view(scale, channels, at);
}

} // namespace pumice::onnx
