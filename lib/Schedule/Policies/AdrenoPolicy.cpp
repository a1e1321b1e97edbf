// Adreno GPUs get register tiles that read sampled images. Nothing here needs a feature or assumes
// a subgroup size, so the portable family uses this policy too. The figures come from Mesa's shader
// compiler: see docs/internals/adreno.md.

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

constexpr Preferences kPreferences = {
    .wantsImages = true,
    .samplesImages = true,
    .leansOnSampler = true,
    .branchesToPieces = true,
    .mergesDepthwise = true,
    .wantsWinograd = true,
    // This is 32 texels for each of a workgroup's 64 threads.
    .prologueReads = 1 << 13,
    // More queries fill a register tile, which reads each key once for all of them.
    .maxFusedQueries = 4,
    // With heads of 64, this starts 64 waves.
    .busyQueries = 1024,
};

/// The narrowest wave of any Adreno. In a larger workgroup, waves are twice as wide and half as
/// many, which leaves fewer to switch to while one waits for a texel.
constexpr int64_t kThreads = 64;
/// An Adreno 750 has six cores. This gives each of them eight waves.
constexpr int64_t kBusyThreads = 6 * 8 * kThreads;

/// Larger tiles leave fewer than 6 waves in flight on an Adreno 660. A flat tile needs registers
/// for the coordinates of each of its rows.
constexpr bool kFlat = true;
constexpr TileSize kFullTiles[] = {{4, 2}, {8, 1},        {7, 1}, {6, 1},
                                   {5, 1}, {3, 2, kFlat}, {4, 1}, {2, 2}};
constexpr TileSize kHalfTiles[] = {{8, 2}, {7, 2}, {6, 2},        {5, 2}, {4, 2}, {8, 1},
                                   {7, 1}, {6, 1}, {3, 2, kFlat}, {4, 1}, {2, 2}};

/// From the 700 series on, there are half as many registers again. These tiles leave 8 waves.
constexpr uint32_t kLargerGeneration = 7;
constexpr TileSize kLargerFullTiles[] = {{5, 2}, {5, 2, kFlat}, {4, 2},       {4, 2, kFlat},
                                         {8, 1}, {7, 1},        {6, 1},       {5, 1},
                                         {4, 1}, {2, 2},        {3, 2, kFlat}};
constexpr TileSize kLargerHalfTiles[] = {
    {8, 2}, {7, 2}, {7, 2, kFlat}, {6, 2}, {5, 2},        {5, 2, kFlat}, {4, 2},
    {8, 1}, {7, 1}, {6, 1},        {4, 1}, {4, 2, kFlat}, {2, 2}};
/// These leave fewer waves, but have hundreds of multiply-adds to run after each wait.
constexpr TileSize kTallTiles[] = {{12, 1}, {10, 1}, {8, 1}, {7, 1}, {6, 1}, {5, 1}, {4, 1}};

/// An Adreno 750 has 1,536 lanes, and fetches 96 texels in a cycle.
constexpr double kLanes = 1536, kTexelsPerCycle = 96;

/// A tile of attention may hold this many vec4s, which leaves 6 waves on an Adreno 660.
constexpr int64_t kAttentionVec4s = 13;
/// From the 700 series on, this many leave 8 waves.
constexpr int64_t kLargerAttentionVec4s = 16;
/// Long rows take a tile that leaves 6 waves there, because their many workgroups hide each other's
/// waits.
constexpr int64_t kLongAttentionVec4s = 24, kLongKeys = 256;

Attribute chooseAttention(const Workload &work, const CompileOptions &options, const Phone &phone,
                          bool isLarger) {
  ArrayRef<int64_t> scores = shapeOf(work.attention->scores);
  if (work.attention->queries().bound() <= kPreferences.maxFusedQueries ||
      !kPreferences.fillsAttentionTiles(product(scores.drop_back()), scores.back()))
    return teamAttention(work, options, kThreads, kBusyThreads, /*maxRows=*/1);
  int64_t larger = scores.back() < kLongKeys ? kLargerAttentionVec4s : kLongAttentionVec4s;
  return tiledAttention(work, phone, isLarger ? larger : kAttentionVec4s);
}

Attribute choose(const Workload &work, const CompileOptions &options) {
  bool isLarger = options.target.generation >= kLargerGeneration;
  Phone phone{.threads = kThreads,
              .busyThreads = kBusyThreads,
              .fullTiles = isLarger ? ArrayRef(kLargerFullTiles) : kFullTiles,
              .halfTiles = isLarger ? ArrayRef(kLargerHalfTiles) : kHalfTiles,
              .windowTexels = 17,
              .maxSplit = 16,
              .texelsPerMember = 4,
              .byteTiles = kFullTiles,
              .tallTiles = isLarger ? ArrayRef(kTallTiles) : ArrayRef<TileSize>(),
              .issueRate = kLanes / kThreads,
              .slotsPerFetch = kLanes / kTexelsPerCycle};
  if (work.attention)
    return chooseAttention(work, options, phone, isLarger);
  if (Attribute schedule = phoneVectors(work, options, kThreads, kBusyThreads))
    return schedule;
  return phoneSchedule(work, options, phone);
}

const FamilyPolicy kPolicy(schema::Family::Adreno, kPreferences, choose);

} // namespace
} // namespace pumice::schedule
