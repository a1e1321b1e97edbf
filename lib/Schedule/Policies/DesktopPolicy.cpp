// Desktop GPUs get buffers, subgroup reductions and cooperative matrices. A cost model chooses the
// matrix tiles. DesktopTiles.cpp has the schedules for what cannot run on matrices.

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;

// Desktop GPUs cache buffers as well as images. A dispatch costs 2 us. In that time a
// multiprocessor does about 16,000 reads of a prologue, or a team reduces 16 texels one after the
// other.
constexpr Preferences kPreferences = {
    .samplesImages = true,
    .wantsMatrices = true,
    .prologueReads = 1 << 14,
    .longestRow = 2048,
    .busyRows = 128,
    .maxFusedQueries = INT64_MAX,
    // A multiprocessor has 128 registers for each of 512 threads.
    .recurrenceThreads = 512,
    .recurrenceRegisters = 96,
    .recurrenceProducts = 1 << 26,
    .wantsSizeClasses = true,
    .sharesQuantizedKernels = true,
};

const FamilyPolicy kPolicy(schema::Family::Desktop, kPreferences, desktopPolicy);

/// The microseconds of the second dispatch of a schedule with `splits`.
constexpr double kCombine = 3.5;

/// A workgroup spends some time working, for which it needs its multiprocessor alone, and some
/// waiting for memory, which overlaps with the waits of others. The factors are for an H200.
CostTerms termsOf(MatricesAttr schedule, const Contraction &problem, const Target &target) {
  ArrayRef<int64_t> subgroups = schedule.getSubgroups(), fragments = schedule.getFragments();
  int64_t m = schedule.getTile(M), n = schedule.getTile(N), k = schedule.getTile(K);
  int64_t splits = schedule.getSplits();
  int64_t groups =
      problem.batch * problem.groups * ceilDiv(problem.m, m) * ceilDiv(problem.n, n) * splits;
  int64_t steps = ceilDiv(product(problem.k) * problem.packing, k * splits);
  // Two bytes cost as much as one f16, in memory and in the multiplications.
  k /= problem.packing > 1 ? 2 : 1;
  int64_t threads = schedule.getThreads(), operands = (m + n) * k;
  int64_t prefetch = std::clamp<int64_t>(steps, 1, schedule.getPrefetch());
  int64_t loaded = fragments[M] + fragments[N];
  // A tile with a short K wastes part of each cache line, except in the weights of a plain matmul.
  int64_t shortLines = k >= kHalvesPerCacheLine ? 0 : problem.k.size() == 1 ? m : m + n;

  // As many workgroups as fit in the registers wait for memory at the same time.
  int64_t registers = 32 + 8 * fragments[M] * fragments[N] + (schedule.getLag() ? 8 : 4) * loaded +
                      prefetch * operands / 2 / threads;
  int64_t together = countResident(threads, registers);
  double turns = ceilDiv(groups, countUnits(target)), working = turns * steps;
  double waits = ceilDiv(groups, countUnits(target) * together);
  double share = static_cast<double>(operands) / threads, isSplit = splits > 1 ? 1 : 0;
  return {{"operand", 1.5e-5, working * operands},
          {"short_line", 1.65e-5, working * shortLines * k},
          {"product", 4.7e-8, working * m * n * k},
          {"fragment", 3e-3, working * product(subgroups) * fragments[K] * loaded},
          {"sum", 1.8e-4, turns * m * n * subgroups[K]},
          {"start", 0.23, waits},
          {"first_load", 3e-3, waits * share * prefetch},
          {"step", 0.013, waits * steps},
          {"latency", 0.18, waits * steps / prefetch},
          {"load", 9.3e-4, waits * steps * share},
          {"combine", kCombine, isSplit},
          {"partial", 4e-6, isSplit * groups * m * n}};
}

Attribute bestMatrices(const Workload &work, const CompileOptions &options) {
  // A group of fewer channels fills no load of 16 bytes, and little of a fragment.
  if (!work.contraction ||
      (work.contraction->groups > 1 &&
       std::min(work.contraction->n, work.reduction.back() * work.contraction->packing) <
           kHalvesPerVector))
    return {};
  if (auto direct = listDirectMatrices(work, options, /*most=*/1); !direct.empty())
    return direct.front();
  const Contraction &problem = *work.contraction;
  MatricesAttr best;
  double least = HUGE_VAL;
  // Splits pay only if even small tiles are too few to fill the device, and each takes long.
  bool hasFewTiles =
      problem.batch * problem.groups * problem.m * problem.n < countUnits(options.target) * 64 * 64;
  for (int64_t splits = 1; splits <= (hasFewTiles ? kMaxSplits : 1) && least > 2 * kCombine;
       splits *= 2)
    for (Matrices matrices : provenMatrices()) {
      matrices.splits = splits;
      MatricesAttr candidate = matricesFor(work, options, matrices);
      if (double cost = candidate ? totalOf(termsOf(candidate, problem, options.target)) : HUGE_VAL;
          cost < least) {
        best = candidate;
        least = cost;
      }
    }
  return best;
}

/// Adapts a row reduction to subgroup operations. A team of one subgroup needs no barrier, so it is
/// larger only if the rows are long, or too few to fill the device. That brings a norm of 197 x 768
/// from 7 us down to 4.3 us.
RowsAttr subgroupTeams(RowsAttr plain, const Workload &work, const Target &target) {
  constexpr int64_t kFewRows = 4, kLargestTeam = 256;
  int64_t size = target.subgroupSize, length = work.rowLength();
  int64_t team = length <= 8 * size ? size : plain.getTeam();
  if (product(work.vec4s) / length <= kFewRows * countUnits(target))
    while (team < std::min(length, kLargestTeam))
      team *= 2;
  return RowsAttr::get(work.context, std::max(plain.getThreads(), team), team, size);
}

} // namespace

int64_t countResident(int64_t threads, int64_t registers, int64_t sharedBytes) {
  constexpr int64_t kUnitThreads = 2048, kUnitBytes = 200 << 10;
  return std::max<int64_t>(std::min(std::min(kUnitRegisters / registers, kUnitThreads) / threads,
                                    kUnitBytes / std::max<int64_t>(sharedBytes, 1)),
                           1);
}

CostTerms costTermsOf(Attribute schedule, const Workload &work, const Target &target) {
  if (auto direct = dyn_cast<DirectMatricesAttr>(schedule))
    return costTermsOf(direct, work, target);
  if (auto attention = dyn_cast<AttentionSubgroupsAttr>(schedule))
    return costTermsOf(attention, work, target);
  auto matrices = dyn_cast<MatricesAttr>(schedule);
  return matrices ? termsOf(matrices, *work.contraction, target) : CostTerms();
}

double totalOf(const CostTerms &terms) {
  double total = 0;
  for (const CostTerm &term : terms)
    total += term.microseconds * term.count;
  return total;
}

SmallVector<Matrices> provenMatrices() {
  SmallVector<Matrices> all = {
      {{2, 2, 1}, {2, 2, 4}, 1}, {{2, 2, 1}, {2, 2, 4}, 2}, {{4, 2, 1}, {2, 2, 4}, 2},
      {{2, 2, 1}, {4, 2, 2}, 1}, {{4, 2, 1}, {2, 4, 4}, 2}, {{4, 2, 1}, {3, 4, 4}, 1},
      {{2, 2, 2}, {4, 4, 2}, 1}, {{2, 2, 1}, {4, 4, 2}, 1}, {{2, 4, 1}, {4, 4, 3}, 1},
      {{2, 4, 1}, {4, 3, 4}, 1}, {{1, 1, 4}, {2, 3, 2}, 2}, {{2, 2, 2}, {2, 3, 4}, 1},
      {{2, 2, 2}, {2, 1, 4}, 2}};
  for (Matrices &large : all)
    large.lag = true;
  const Matrices small[] = {{{1, 1, 8}, {1, 1}}, {{1, 2, 4}, {1, 1}}, {{2, 2, 2}, {1, 1}},
                            {{2, 2, 1}, {1, 1}}, {{2, 4, 1}, {1, 1}}, {{4, 2, 1}, {1, 1}},
                            {{4, 2, 1}, {1, 2}}, {{4, 1, 1}, {1, 2}}, {{1, 2, 4}, {2, 1}}};
  for (const Matrices &each : small)
    for (int64_t depth : {1, 2, 4, 8})
      for (int64_t prefetch : {1, 2})
        all.push_back({each.subgroups, {each.fragments[M], each.fragments[N], depth}, prefetch});
  return all;
}

Attribute desktopPolicy(const Workload &work, const CompileOptions &options) {
  if (work.attention)
    return desktopAttention(work, options);
  // Matrices unpack a quantized weight in fewer instructions, and once for all rows. So they win
  // from two rows on, and for a single row once the weights take longer than the start of the
  // kernel.
  constexpr int64_t kLargeWeight = 1 << 25;
  if (work.contraction && isQuantized(work) && !work.operand(0).getDefiningOp() &&
      (work.contraction->m > 1 || work.contraction->n * work.reduction.back() >= kLargeWeight))
    if (auto direct = listDirectMatrices(work, options, /*most=*/1); !direct.empty())
      return direct.front();
  if (Attribute schedule = desktopVectors(work, options))
    return schedule;
  if (Attribute schedule = bestMatrices(work, options))
    return schedule;
  Attribute plain = desktopTiles(work, options);
  auto rows = dyn_cast<RowsAttr>(plain);
  int64_t subgroupSize = options.target.subgroupSize;
  if (!rows || subgroupSize == 0 || rows.getTeam() < subgroupSize)
    return plain;
  RowsAttr teams = subgroupTeams(rows, work, options.target);
  return applies(teams, work, options) ? teams : plain;
}

} // namespace pumice::schedule
