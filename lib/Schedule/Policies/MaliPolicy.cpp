// A Mali's shared memory is ordinary cached RAM. So no product is split, and threads only exchange
// the partial results of rows that are too long for one of them.

#include "Policies.h"
#include "VectorSchedules.h"

namespace pumice::schedule {
namespace {

/// Four warps of a Mali-G610.
constexpr int64_t kThreads = 64;
/// Eight such workgroups for each of its six cores.
constexpr int64_t kBusyThreads = 6 * 8 * kThreads;
/// From this depth on, a matrix-vector product's rows are long.
constexpr int64_t kLongRow = 512;

/// A thread has 64 registers. These tiles' sums take a quarter, and their operands most others.
constexpr TileSize kFullTiles[] = {{4, 1}, {4, 1, /*flat=*/true}, {2, 1}};
constexpr TileSize kHalfTiles[] = {{4, 2}, {4, 1}, {4, 1, /*flat=*/true}};

} // namespace

Attribute maliPolicy(const Workload &work, const CompileOptions &options) {
  if (Attribute schedule = phoneVectors(work, options, kThreads, kBusyThreads);
      schedule && work.reduction.back() >= kLongRow)
    return schedule;
  return phoneSchedule(work, options,
                       {.threads = kThreads,
                        .busyThreads = kBusyThreads,
                        .fullTiles = kFullTiles,
                        .halfTiles = kHalfTiles,
                        .windowTexels = 13,
                        .maxSplit = 1,
                        .texelsPerMember = 256,
                        .sharesShortRows = false});
}

} // namespace pumice::schedule
