#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

/// Indexed by schema::Family, which is a byte.
constinit std::array<Policy, 256> policies = {};

} // namespace

FamilyPolicy::FamilyPolicy(schema::Family family, const Preferences &preferences,
                           Policy policy) noexcept {
  registerPreferences(family, preferences);
  policies[static_cast<size_t>(family)] = policy;
}

Attribute applyPolicy(const Workload &work, const CompileOptions &options) {
  if (options.target.backend == schema::Backend::LLVM)
    return fallbackSchedule(work);
  return policies[static_cast<size_t>(policyFamilyOf(options.target))](work, options);
}

int64_t countUnits(const Target &target) {
  // A mid-range card has about this many.
  constexpr int64_t kDefaultComputeUnits = 32;
  return target.computeUnits > 0 ? target.computeUnits : kDefaultComputeUnits;
}

Tiles Tiles::of(TilesAttr schedule) {
  return {.threads = schedule.getThreads(),
          .columns = schedule.getColumns(),
          .rows = schedule.getRows(),
          .texels = schedule.getTexels(),
          .unroll = schedule.getUnroll(),
          .split = schedule.getSplit(),
          .flat = schedule.getFlat(),
          .peel = schedule.getPeel(),
          .halfSums = schedule.getHalfSums(),
          .bufferWeights = schedule.getBufferWeights()};
}

TilesAttr Tiles::toAttr(MLIRContext *context) const {
  return TilesAttr::get(context, threads, columns, rows, texels, unroll, split, flat, peel,
                        halfSums, bufferWeights);
}

int64_t lineLength(const Workload &work, bool flat) {
  if (flat)
    return work.contraction->m;
  return work.rowAxis < 0 ? 1 : work.domain[work.rowAxis];
}

int64_t countTiles(const Workload &work, TileSize tile) {
  int64_t line = lineLength(work, tile.flat), across = work.vec4sAcross();
  return product(work.vec4s) / (line * across) * ceilDiv(line, tile.rows) *
         ceilDiv(across, tile.texels);
}

RowsAttr rowTeams(const Workload &work, int64_t threads, int64_t texelsPerMember,
                  int64_t busyThreads) {
  int64_t length = work.rowLength(), rows = product(work.vec4s) / length, team = 1;
  // If a row's vec4s are far apart, it is neighbouring teams that share a cache line. So a busy
  // device keeps this many teams in a workgroup.
  constexpr int64_t kTeamsPerLine = 8;
  auto wantsMore = [&] {
    if (!work.reducesComponents() && team * kTeamsPerLine >= threads &&
        rows * team >= std::max(busyThreads, threads * kTeamsPerLine))
      return false;
    return team * texelsPerMember < length || (team < length && rows * team < busyThreads);
  };
  while (work.reducesWords() && team < threads && wantsMore())
    team *= 2;
  return RowsAttr::get(work.context, threads, team, 0);
}

Attribute fallbackSchedule(const Workload &work) {
  if (work.attention)
    return attentionTeams(work, /*slices=*/1, /*parts=*/1, /*rows=*/1);
  if (!work.reductions.empty())
    return RowsAttr::get(work.context, kPortableThreads, 1, 0);
  return Tiles{kPortableThreads, kPortableThreads}.toAttr(work.context);
}

MatricesAttr matricesFor(const Workload &work, const CompileOptions &options,
                         const Matrices &matrices) {
  std::optional<Shape> shape = matrixShape(options.target, work);
  if (!shape || options.target.subgroupSize == 0)
    return {};
  mlir::Builder b(work.context);
  auto schedule = MatricesAttr::get(
      work.context, b.getDenseI64ArrayAttr(*shape), b.getDenseI64ArrayAttr(matrices.subgroups),
      b.getDenseI64ArrayAttr(matrices.fragments), options.target.subgroupSize, matrices.prefetch,
      matrices.doubleBuffer, matrices.lag, matrices.splits);
  return applies(schedule, work, options) ? schedule : MatricesAttr();
}

} // namespace pumice::schedule
