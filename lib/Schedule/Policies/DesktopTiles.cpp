// The schedules of desktop GPUs for groups that cannot run on cooperative matrices.

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

/// The portable target's plan for desktops has these schedules too, so they keep to its limit.
constexpr int64_t kThreads = kPortableThreads;
/// From the largest, with 32 accumulators, to the smallest.
constexpr TileSize kTiles[] = {{4, 2}, {2, 2}, {2, 1}, {1, 1}};
/// In a row reduction, each thread keeps this many texels in registers.
constexpr int64_t kTexelsPerMember = 4;
/// Beyond this, adding up the parts of a split reduction costs more than it saves.
constexpr int64_t kMaxSplit = 32;
/// A window of 5 x 5 unrolls whole; drivers take very long over much more.
constexpr int64_t kMaxWindowTerms = 25;

/// How many threads the device needs to hide the latency of memory.
int64_t busyThreads(const schema::TargetT &target) {
  return target.computeUnits > 0 ? target.computeUnits * 256 : 32768;
}

/// Chooses the largest tile that keeps the device busy. K is split among threads only as far as is
/// needed for that.
Tiles largestBusyTiles(const Workload &work, const CompileOptions &options) {
  int64_t channels = work.reduction.back(), busy = busyThreads(options.target);
  // An iteration reads one texel of channels. A network's first layer has fewer channels than that,
  // and reads a row of the window instead. So does a narrow group. Their tiles are one texel wide.
  bool isThin = channels < kComponents;
  bool isNarrowGroup = work.contraction->groups > 1 && channels <= kComponents;
  int64_t unroll = isThin || isNarrowGroup ? kMaxWindowTerms : kComponents;
  int64_t steps = work.reducesFloats() ? ceilDiv(channels, kComponents) : 1;
  Tiles tiles{};
  for (TileSize tile : kTiles) {
    if (isThin || isNarrowGroup)
      tile.texels = 1;
    // A tile crosses lines of pixels if a twelfth of the work would otherwise lie past their ends.
    tile.flat = !isNarrowGroup && countTiles(work, {tile.rows, tile.texels, /*flat=*/true}) * 12 <
                                      countTiles(work, tile) * 11;
    int64_t count = countTiles(work, tile), split = 1;
    // Each thread keeps at least two texels of K.
    while (count * split < busy && split < kMaxSplit && split * 4 <= steps)
      split *= 2;
    int64_t columns = std::min<int64_t>(isThin ? 16 : 8, kThreads / split);
    tiles = {kThreads, columns, tile.rows, tile.texels, unroll, split, tile.flat, /*peel=*/!isThin};
    if (count * split * 2 > busy && applies(tiles.toAttr(work.context), work, options))
      break;
  }
  return tiles;
}

Attribute productTiles(const Workload &work, const CompileOptions &options) {
  Tiles tiles = largestBusyTiles(work, options);
  if (tiles.unroll > kComponents || !work.reducesFloats())
    return tiles.toAttr(work.context);

  // Each iteration waits for its loads, so twice as many in one save a tenth of the time on an
  // H200.
  constexpr int64_t kLongK = 96, kSubgroup = 32;
  int64_t channels = work.reduction.back();
  if (tiles.split > 1 ? channels % (2 * tiles.unroll * tiles.split) == 0 : channels >= kLongK)
    tiles.unroll *= 2;
  // If one subgroup can take whole rows, all its threads load the same left operand.
  if (tiles.split == 1 && powerAbove(work.vec4sAcross()) == kSubgroup) {
    tiles.columns = kSubgroup;
    tiles.texels = 1;
  }
  return tiles.toAttr(work.context);
}

/// For depthwise convolution and pooling. A thread computes several adjacent pixels, because their
/// windows overlap.
Attribute windowTiles(const Workload &work, const CompileOptions &options) {
  int64_t rows = 4;
  while (rows > 1 && countTiles(work, {rows, 1}) < busyThreads(options.target))
    rows /= 2;
  int64_t unroll = work.reduction.back() > kMaxWindowTerms ? kComponents : kMaxWindowTerms;
  return Tiles{.threads = kThreads, .columns = 32, .rows = rows, .unroll = unroll}.toAttr(
      work.context);
}

/// Whether a large operand is contiguous along another axis than the result, counting from the
/// last.
bool transposes(const Workload &work) {
  graph::GroupOp group = work.group;
  return work.rowAxis >= 0 && llvm::any_of(group.getInputs(), [&](Value input) {
           return !graph::isConstant(input) && 2 * sizeOf(input) > sizeOf(group.getResult()) &&
                  rankOf(input) - Layout::of(input).getContiguousAxis() !=
                      std::ssize(work.domain) - work.componentAxis &&
                  (rankOf(input) == std::ssize(work.domain) ||
                   Layout::of(input).getContiguousAxis() < rankOf(input) - 1);
         });
}

/// For element-wise groups. The device starts only about one workgroup per nanosecond, so on a
/// large tensor each thread must take several texels to use the memory's bandwidth.
Attribute elementTiles(const Workload &work, const CompileOptions &options) {
  constexpr int64_t kStreamTexels = 4;
  if (product(work.vec4s) < 2 * kStreamTexels * busyThreads(options.target))
    return fallbackSchedule(work);
  // Each of 8 columns stores 16 bytes, and each of 16 rows loads 8: whole cache lines on both
  // sides.
  if (transposes(work))
    return Tiles{.threads = kThreads, .columns = 8, .rows = 4, .texels = 2}.toAttr(work.context);
  bool isWide = work.vec4sAcross() >= kStreamTexels * kThreads;
  return Tiles{kThreads, kThreads, isWide ? 1 : kStreamTexels, isWide ? kStreamTexels : 1}.toAttr(
      work.context);
}

} // namespace

Attribute desktopTiles(const Workload &work, const CompileOptions &options) {
  if (!work.reductions.empty())
    return rowTeams(work, kThreads, kTexelsPerMember, busyThreads(options.target));
  if (!work.anchor)
    return elementTiles(work, options);
  if (TilesAttr schedule = blockDotTiles(work))
    return schedule;
  return work.contraction ? productTiles(work, options) : windowTiles(work, options);
}

} // namespace pumice::schedule
