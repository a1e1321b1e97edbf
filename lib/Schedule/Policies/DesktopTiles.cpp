// What a desktop GPU runs where cooperative matrices do not apply.

#include "Policies.h"

namespace pumice::schedule {
namespace {

/// The portable target's second plan has these schedules too.
constexpr int64_t kThreads = kPortableThreads;
/// The largest has 32 sums.
constexpr TileSize kTiles[] = {{4, 2}, {2, 2}, {2, 1}, {1, 1}};
/// The texels of a row that stay in a thread's registers.
constexpr int64_t kTexelsPerMember = 4;
/// Beyond this, adding up the parts of a split reduction costs more than it saves.
constexpr int64_t kMaxSplit = 32;
/// A window of 5 x 5 unrolls whole; drivers take very long over much more.
constexpr int64_t kMaxWindowTerms = 25;

/// Enough threads to hide the latency of memory.
int64_t busyThreads(const schema::TargetT &target) {
  return target.computeUnits > 0 ? target.computeUnits * 256 : 32768;
}

/// The largest tile that keeps the device busy, with its reduction split no more than that takes.
Attribute productTiles(const Workload &work, const CompileOptions &options) {
  int64_t channels = work.reduction.back(), busy = busyThreads(options.target);
  // A step reads one texel of channels, or for a first layer a row of the window.
  int64_t unroll = channels < kComponents ? kMaxWindowTerms : kComponents;
  int64_t steps = work.reducesFloats() ? ceilDiv(channels, kComponents) : 1;
  TilesAttr schedule;
  for (TileSize tile : kTiles) {
    int64_t tiles = countTiles(work, tile), split = 1;
    // Each part keeps at least two steps.
    while (tiles * split < busy && split < kMaxSplit && split * 4 <= steps)
      split *= 2;
    int64_t columns = std::min<int64_t>(8, kThreads / split);
    schedule = Tiles{kThreads, columns, tile.rows, tile.texels, unroll, split}.toAttr(work.context);
    if (tiles * split * 2 > busy && applies(schedule, work, options))
      break;
  }
  return schedule;
}

/// Depthwise convolution and pooling: neighbours in a row share most of their window.
Attribute windowTiles(const Workload &work, const CompileOptions &options) {
  int64_t rows = 4;
  while (rows > 1 && countTiles(work, {rows, 1}) < busyThreads(options.target))
    rows /= 2;
  int64_t unroll = work.reduction.back() > kMaxWindowTerms ? kComponents : kMaxWindowTerms;
  return Tiles{.threads = kThreads, .columns = 32, .rows = rows, .unroll = unroll}.toAttr(
      work.context);
}

/// Workgroups start at about one a nanosecond, so small ones cannot keep up with memory.
Attribute elementTiles(const Workload &work, const CompileOptions &options) {
  constexpr int64_t kStreamTexels = 4;
  if (product(work.texels) < 2 * kStreamTexels * busyThreads(options.target))
    return fallbackSchedule(work);
  bool isWide = work.texelsAcross() >= kStreamTexels * kThreads;
  return Tiles{kThreads, kThreads, isWide ? 1 : kStreamTexels, isWide ? kStreamTexels : 1}.toAttr(
      work.context);
}

} // namespace

Attribute desktopTiles(const Workload &work, const CompileOptions &options) {
  if (!work.reductions.empty())
    return rowTeams(work, kThreads, kTexelsPerMember, busyThreads(options.target));
  if (!work.anchor)
    return elementTiles(work, options);
  return work.product ? productTiles(work, options) : windowTiles(work, options);
}

} // namespace pumice::schedule
