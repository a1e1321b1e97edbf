// A Mali's shared memory is ordinary cached RAM, so this policy avoids it. It splits no contraction
// among threads, and merges no prologues. Threads share only very long rows, and the attention that
// is too large to store its scores.

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

// Arm's best practices (document 101897) recommend mediump samplers.
constexpr Preferences kPreferences = {
    .wantsImages = true,
    .samplesImages = true,
    .leansOnSampler = true,
    .wantsRelaxedImages = true,
    .branchesToPieces = true,
    .scalesOperands = false,
};

/// Four warps of a Mali-G610.
constexpr int64_t kThreads = 64;
/// Eight such workgroups for each of its six cores.
constexpr int64_t kBusyThreads = 6 * 8 * kThreads;
/// A matrix-vector product is shared among threads only if its K is at least this.
constexpr int64_t kLongRow = 512;

/// A thread has 64 registers. The sums of these tiles take a quarter of them, and the operands take
/// most of the rest.
constexpr TileSize kFullTiles[] = {{4, 1}, {4, 1, /*flat=*/true}, {2, 1}};
constexpr TileSize kHalfTiles[] = {{4, 2}, {4, 1}, {4, 1, /*flat=*/true}};

Attribute choose(const Workload &work, const CompileOptions &options) {
  // A thread has registers for one vec4 of the query and of each key and value in a block.
  if (work.attention)
    return attentionTeams(work, 2 * usualSlices(*work.attention), /*parts=*/1, /*rows=*/1);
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

const FamilyPolicy kPolicy(schema::Family::Mali, kPreferences, choose);

} // namespace
} // namespace pumice::schedule
