// Schedules for contractions with only a few rows. They read each weight once, so they are limited
// by the memory's bandwidth.

#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

/// The parameters of a VectorsAttr, in a form that can be filled in by name.
struct Vectors {
  int64_t threads, team, rows = 1, columns = kComponents, unroll = 1, subgroupSize = 0;
  bool staged = false;

  VectorsAttr toAttr(MLIRContext *context) const {
    return VectorsAttr::get(context, threads, team, rows, columns, unroll, subgroupSize, staged);
  }
};

/// The most columns that a workgroup computes. With this many, a norm in the prologue is only a
/// twentieth of its instructions.
constexpr int64_t kMaxGroupColumns = 32;

/// Sixteen threads read 256 adjacent bytes, which are whole lines of any cache.
constexpr int64_t kPhoneTeam = 16;

/// Whether the kernel computes the left operand, and does not just load it.
bool hasPrologue(const Workload &work) { return work.operand(0).getDefiningOp(); }

/// Whether the prologue reduces more than the vector itself, as that of a squeeze-and-excite does.
bool hasLongPrologue(const Workload &work) {
  return llvm::any_of(work.prologue, [&](graph::Computation op) {
    return sizeOf(op->getResult(0)) * op.define().reduction.count().bound() >
           work.contraction->m * work.reduction.back();
  });
}

/// Whether the quantized weights are already packed along N, for another plan's register tiles.
bool hasCodesAcross(const Workload &work) {
  auto op = graph::dequantizationBehind(work.operand(1));
  Value words = graph::outerValue(op.getInput());
  return words && Layout::isAssigned(words) && !Layout::of(words).isDense() &&
         Layout::of(words).getContiguousAxis() != static_cast<int64_t>(op.getAxis());
}

/// Shrinks a schedule until it is within the target's limits. At each size of workgroup it first
/// tries with the vector staged in shared memory, and then without.
VectorsAttr fitted(Vectors wanted, const Workload &work, const CompileOptions &options) {
  for (; wanted.threads >= std::max<int64_t>(wanted.subgroupSize, 1); wanted.threads /= 2) {
    wanted.team = std::min(wanted.team, wanted.threads);
    Vectors unstaged = wanted;
    unstaged.staged = false;
    for (const Vectors &each : {wanted, unstaged})
      if (VectorsAttr schedule = each.toAttr(work.context); applies(schedule, work, options))
        return schedule;
  }
  return {};
}

/// Schedules 2 to 8 rows by quantized weights, in tiles of at most kMaxVectorRows, or returns null.
///
/// Each row multiplies a thread's sums, so they are reduced as vec4s in shared memory, and not one
/// by one with subgroup operations. Staging the rows would take the shared memory that lets several
/// workgroups overlap. On an H200, teams of 64 were the fastest for four rows of a decoder.
VectorsAttr severalQuantizedRows(const Workload &work, const CompileOptions &options) {
  constexpr int64_t kThreads = 128, kTeam = 64;
  int64_t rows = hasFixedK(work) ? work.contraction->m : 0;
  if (rows < 2 || rows > 2 * kMaxVectorRows || !isQuantized(work) || hasPrologue(work) ||
      hasCodesAcross(work))
    return {};
  return fitted({.threads = kThreads,
                 .team = std::min(powerAbove(countColumnLoads(work, options)), kTeam),
                 .rows = ceilDiv(rows, ceilDiv(rows, kMaxVectorRows))},
                work, options);
}

} // namespace

int64_t countColumnLoads(const Workload &work, const CompileOptions &options) {
  return ceilDiv(work.reduction.back(), elementsPerLoad(work, options.precision));
}

VectorsAttr desktopVectors(const Workload &work, const CompileOptions &options) {
  if (VectorsAttr schedule = severalQuantizedRows(work, options))
    return schedule;
  if (!isVectorProduct(work))
    return {};
  const Target &target = options.target;
  int64_t units = countUnits(target);
  int64_t columns = work.contraction->batch * work.contraction->n;
  int64_t loads = countColumnLoads(work, options), subgroupSize = usableSubgroupSize(target);

  // A small product gets about one workgroup for each multiprocessor, which then reads all its
  // weights at once. A large one gets smaller workgroups, of which some read while others multiply.
  int64_t perGroup =
      std::clamp(powerAbove(ceilDiv(2 * columns, 3 * units)), kComponents, kMaxGroupColumns);
  bool isLarge = columns > 2 * units * perGroup;
  int64_t teams = perGroup / kComponents;
  int64_t team = std::min(powerAbove(loads), (isLarge ? 256 : 512) / teams);
  // On an H200, large int4 products take 4 to 6% less time with one load a column than with two.
  bool takesTwo = loads > team && !(isLarge && isQuantized(work));
  int64_t threads = hasLongPrologue(work) ? 1024 : std::max<int64_t>(team * teams, 128);
  return fitted({.threads = threads,
                 .team = team,
                 .rows = work.contraction->m,
                 .unroll = takesTwo ? 2 : 1,
                 .subgroupSize = subgroupSize,
                 .staged = threads > team && (hasPrologue(work) || isQuantized(work))},
                work, options);
}

VectorsAttr phoneVectors(const Workload &work, const CompileOptions &options, int64_t threads,
                         int64_t busyThreads) {
  if (!isVectorProduct(work))
    return {};
  int64_t loads = countColumnLoads(work, options), team = std::min(powerAbove(loads), kPhoneTeam);
  while (team < threads && team * 2 <= loads &&
         work.contraction->batch * work.vec4sAcross() * team < busyThreads)
    team *= 2;
  return fitted({.threads = threads, .team = team, .rows = work.contraction->m}, work, options);
}

} // namespace pumice::schedule
