// A policy chooses each group's schedule by rule, for one family of GPUs. Each family has a file of
// its own, such as MaliPolicy.cpp. This header has the parts that policies and the tuner share.

#ifndef PUMICE_SCHEDULE_POLICIES_POLICIES_H
#define PUMICE_SCHEDULE_POLICIES_POLICIES_H

#include "pumice/Schedule/Policies/Applies.h"
#include "pumice/Target/Preferences.h"

namespace pumice::schedule {

using Policy = Attribute (*)(const Workload &work, const CompileOptions &options);

/// Defining a global of this class gives a family its preferences and its policy.
struct FamilyPolicy {
  FamilyPolicy(schema::Family family, const Preferences &preferences, Policy policy) noexcept;
};

/// Returns the schedule that the target's policy chooses for a group.
Attribute applyPolicy(const Workload &work, const CompileOptions &options);

/// The software family falls back on this policy.
Attribute desktopPolicy(const Workload &work, const CompileOptions &options);

/// A schedule that suits any target: one thread for each texel, row or query, and no shared memory.
Attribute fallbackSchedule(const Workload &work);

/// On desktop GPUs, loading part of a cache line costs nearly as much as loading all of it.
constexpr int64_t kHalvesPerCacheLine = 64;

/// The largest workgroup that every Vulkan device supports.
constexpr int64_t kPortableThreads = 128;

/// The most workgroups that a policy has share one reduction. One thread combines their results.
constexpr int64_t kMaxSplits = 32;

/// The least power of two that is at least `value`.
inline int64_t powerAbove(int64_t value) { return static_cast<int64_t>(llvm::PowerOf2Ceil(value)); }

/// A desktop GPU's multiprocessors, or a guess if its driver does not report them.
int64_t countUnits(const schema::TargetT &target);

//===------------------------------------------------------------------------------------------===//
// Register tiles and row reductions
//===------------------------------------------------------------------------------------------===//

/// The parameters of a TilesAttr, in a form that can be filled in by name.
struct Tiles {
  int64_t threads, columns, rows = 1, texels = 1, unroll = kComponents, split = 1;
  bool flat = false, peel = false, halfSums = false, bufferWeights = false;

  static Tiles of(TilesAttr schedule);
  TilesAttr toAttr(MLIRContext *context) const;
};

/// The part of the result that one thread computes.
struct TileSize {
  int64_t rows, texels;
  bool flat = false;

  /// The texels that one iteration of a contraction loads from its two operands.
  int64_t countReads() const { return rows + texels * kComponents; }
};

/// The extent that is cut into tiles of `rows`: all of M if `flat`, and otherwise one axis of it.
int64_t lineLength(const Workload &work, bool flat);
int64_t countTiles(const Workload &work, TileSize tile);

/// Chooses how many threads reduce each row. The team doubles until no thread has more than
/// `texelsPerMember` of the row, and then further until `busyThreads` are running on the device.
RowsAttr rowTeams(const Workload &work, int64_t threads, int64_t texelsPerMember,
                  int64_t busyThreads);

/// The numbers in which the GPUs of phones differ.
struct Phone {
  /// The size of a workgroup.
  int64_t threads;
  /// How many threads the device needs to hide the latency of memory.
  int64_t busyThreads;
  /// The tiles that fit the registers, with fp32 sums and with fp16 sums. The largest comes first.
  ArrayRef<TileSize> fullTiles, halfTiles;
  /// How many texels a thread can hold in a depthwise convolution or a pooling, counting its sums
  /// and its loads for one row of the window.
  int64_t windowTexels;
  /// The most threads that may share one tile's reduction.
  int64_t maxSplit;
  /// As for `rowTeams`.
  int64_t texelsPerMember;
  /// Whether threads share even short rows, if the device would otherwise be idle.
  bool sharesShortRows = true;
  /// The tiles that fit the registers with integer dot products. Without any, `fullTiles` serve.
  ArrayRef<TileSize> byteTiles;
  /// The same for quantized weights, which a tall tile unpacks once for many rows.
  ArrayRef<TileSize> tallTiles;
  /// How many workgroups issue an instruction in each cycle, on the whole device. If it is 0, tiles
  /// are chosen by their instructions alone.
  double issueRate = 0;
  /// The device issues this many instructions in the time that it fetches one texel.
  double slotsPerFetch = 0;
};

/// Chooses a `tiles` or `rows` schedule for a phone. It needs no feature and no subgroup size.
Attribute phoneSchedule(const Workload &work, const CompileOptions &options, const Phone &phone);

/// Chooses tiles for a matmul that has the attribute kBlockDots. Returns null for any other group.
TilesAttr blockDotTiles(const Workload &work);

/// Chooses a `tiles` or `rows` schedule for a desktop GPU, which needs far more threads.
Attribute desktopTiles(const Workload &work, const CompileOptions &options);

//===------------------------------------------------------------------------------------------===//
// Cooperative matrices
//===------------------------------------------------------------------------------------------===//

/// The parameters of a MatricesAttr that the target does not dictate.
struct Matrices {
  Shape subgroups, fragments;
  int64_t prefetch = 1;
  bool doubleBuffer = false, lag = false;
  int64_t splits = 1;
};

/// The configurations that were the fastest for some matmul or convolution on a desktop GPU.
SmallVector<Matrices> provenMatrices();

/// The registers of a desktop's multiprocessor.
constexpr int64_t kUnitRegisters = 65536;

/// How many workgroups a desktop's multiprocessor holds at once.
int64_t countResident(int64_t threads, int64_t registers, int64_t sharedBytes = 0);

/// One term of a desktop's cost model: a factor's name and microseconds, and how often it counts.
/// bench/fit_costs.py fits the factors to timings.
struct CostTerm {
  StringRef name;
  double microseconds, count;
};
using CostTerms = SmallVector<CostTerm, 16>;

/// Returns the terms for a schedule on cooperative matrices, and none for any other. They leave out
/// the fixed cost of a dispatch.
CostTerms costTermsOf(Attribute schedule, const Workload &work, const schema::TargetT &target);
CostTerms costTermsOf(DirectMatricesAttr schedule, const Workload &work,
                      const schema::TargetT &target);
CostTerms costTermsOf(AttentionSubgroupsAttr schedule, const Workload &work,
                      const schema::TargetT &target);
double totalOf(const CostTerms &terms);

/// The schedules of the kind `direct_matrices` that suit the group and the target, with the fastest
/// by the cost model first. It returns at most `most`.
SmallVector<DirectMatricesAttr> listDirectMatrices(const Workload &work,
                                                   const CompileOptions &options, size_t most);

/// Completes `matrices` with the target's best matrix shape. Returns null if that does not apply.
MatricesAttr matricesFor(const Workload &work, const CompileOptions &options,
                         const Matrices &matrices);

//===------------------------------------------------------------------------------------------===//
// Matrix-vector products
//===------------------------------------------------------------------------------------------===//

/// These return null unless the group multiplies a few rows by weights.
VectorsAttr desktopVectors(const Workload &work, const CompileOptions &options);
VectorsAttr phoneVectors(const Workload &work, const CompileOptions &options, int64_t threads,
                         int64_t busyThreads);

/// How many loads of 16 bytes it takes to read one column of the weights.
int64_t countColumnLoads(const Workload &work, const CompileOptions &options);

//===------------------------------------------------------------------------------------------===//
// Attention
//===------------------------------------------------------------------------------------------===//

/// Completes these parameters with the size of the workgroup.
AttentionTeamsAttr attentionTeams(const Workload &work, int64_t slices, int64_t parts, int64_t rows,
                                  int64_t keys = kComponents, int64_t splits = 1);

/// The `slices` with which each thread reads its features in one load of 16 bytes.
int64_t usualSlices(const graph::Attention &attention);

/// Chooses teams of up to `maxTeam` threads, which grow until `busyThreads` are running.
Attribute teamAttention(const Workload &work, const CompileOptions &options, int64_t maxTeam,
                        int64_t busyThreads, int64_t maxRows);

/// Chooses the register tiles with the least estimate, among those that hold at most `mostVec4s`.
AttentionTilesAttr tiledAttention(const Workload &work, const Phone &phone, int64_t mostVec4s);

/// A shorter cache is not split, because the second dispatch would cost more than it saves.
constexpr int64_t kShortCache = 1024;

/// All the schedules on cooperative matrices that suit the group and the target.
SmallVector<AttentionMatricesAttr> listAttentionMatrices(const Workload &work,
                                                         const CompileOptions &options);
/// These come with the fastest by the cost model first.
SmallVector<AttentionSubgroupsAttr> listAttentionSubgroups(const Workload &work,
                                                           const CompileOptions &options);

/// Chooses cooperative matrices where they apply and there are enough queries, and otherwise teams.
Attribute desktopAttention(const Workload &work, const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_POLICIES_POLICIES_H
