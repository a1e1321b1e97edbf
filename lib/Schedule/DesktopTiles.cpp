// What a desktop GPU runs where cooperative matrices do not apply.

#include "Policies.h"

namespace pumice::schedule {
namespace {

/// The largest workgroup that every Vulkan device has.
constexpr int64_t kThreads = 128;
/// Rows by texels. The largest has 32 sums.
constexpr std::array<std::pair<int64_t, int64_t>, 4> kTiles = {{{4, 2}, {2, 2}, {2, 1}, {1, 1}}};
/// Beyond this, adding up the parts of a split reduction costs more than it saves.
constexpr int64_t kMaxSplit = 32;
/// A window of 5 x 5 unrolls whole; drivers take very long over much more.
constexpr int64_t kMaxWindowTerms = 25;

/// Enough threads to hide the latency of memory.
int64_t busyThreads(const schema::TargetT &target) {
  return target.computeUnits > 0 ? target.computeUnits * 256 : 32768;
}

int64_t tileCount(const Workload &work, int64_t rows, int64_t texels) {
  Shape tiles = work.texels;
  if (work.rowAxis >= 0)
    tiles[work.rowAxis] = ceilDiv(tiles[work.rowAxis], rows);
  tiles[work.laneAxis] = ceilDiv(tiles[work.laneAxis], texels);
  return product(tiles);
}

/// The largest tile that keeps the device busy, with its reduction split no more than that takes.
Attribute productTiles(const Workload &work, const CompileOptions &options) {
  int64_t channels = work.reduction.back(), busy = busyThreads(options.target);
  // A step reads one texel of channels, or for a first layer a row of the window.
  int64_t unroll = channels < kLanes ? kMaxWindowTerms : kLanes;
  int64_t steps = work.reducesFloats() ? ceilDiv(channels, kLanes) : 1;
  TilesAttr schedule;
  for (auto [rows, texels] : kTiles) {
    int64_t tiles = tileCount(work, rows, texels), split = 1;
    // Each part keeps at least two steps.
    while (tiles * split < busy && split < kMaxSplit && split * 4 <= steps)
      split *= 2;
    int64_t columns = std::min<int64_t>(8, kThreads / split);
    schedule = Tiles{kThreads, columns, rows, texels, unroll, split}.toAttr(work.context);
    if (tiles * split * 2 > busy && applies(schedule, work, options))
      break;
  }
  return schedule;
}

/// Depthwise convolution and pooling: neighbours in a row share most of their window.
Attribute windowTiles(const Workload &work, const CompileOptions &options) {
  int64_t rows = 4;
  while (rows > 1 && tileCount(work, rows, 1) < busyThreads(options.target))
    rows /= 2;
  int64_t unroll = work.reduction.back() > kMaxWindowTerms ? kLanes : kMaxWindowTerms;
  return Tiles{kThreads, 32, rows, 1, unroll}.toAttr(work.context);
}

Attribute rowTeams(const Workload &work, const CompileOptions &options) {
  int64_t length = work.rowLength(), rows = product(work.texels) / length, team = 1;
  // A team grows until its members can hold their texels, and further while the device idles.
  auto wantsMore = [&] {
    return team * 4 < length || (team < length && rows * team < busyThreads(options.target));
  };
  while (work.reducesWords() && team < kThreads && wantsMore())
    team *= 2;
  return RowsAttr::get(work.context, kThreads, team, 0);
}

} // namespace

Attribute desktopTiles(const Workload &work, const CompileOptions &options) {
  if (!work.reductions.empty())
    return rowTeams(work, options);
  if (!work.anchor)
    return fallbackSchedule(work);
  return work.product ? productTiles(work, options) : windowTiles(work, options);
}

} // namespace pumice::schedule
