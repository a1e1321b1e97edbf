// The policies, and the parts that they are made of.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_POLICIES_H
#define PUMICE_LIB_SCHEDULE_POLICIES_POLICIES_H

#include "Applies.h"

namespace pumice::schedule {

/// The schedule that the policy of the target's family chooses for a group. It builds nothing.
Attribute applyPolicy(const Workload &work, const CompileOptions &options);

Attribute adrenoPolicy(const Workload &work, const CompileOptions &options);
Attribute maliPolicy(const Workload &work, const CompileOptions &options);
Attribute desktopPolicy(const Workload &work, const CompileOptions &options);
Attribute softwarePolicy(const Workload &work, const CompileOptions &options);

/// On desktop GPUs, a load that takes part of a line costs nearly as much as one that takes all.
constexpr int64_t kHalvesPerCacheLine = 64;

/// The largest workgroup that every Vulkan device has.
constexpr int64_t kPortableThreads = 128;

/// The least power of two that is at least `value`.
inline int64_t powerAbove(int64_t value) { return static_cast<int64_t>(llvm::PowerOf2Ceil(value)); }

/// A TilesAttr by the names of its parameters.
struct Tiles {
  int64_t threads, columns, rows = 1, texels = 1, unroll = kComponents, split = 1;
  bool flat = false, peel = false, halfSums = false, bufferWeights = false;

  static Tiles of(TilesAttr schedule);
  TilesAttr toAttr(MLIRContext *context) const;
};

/// The parameters of a MatricesAttr that the target does not dictate.
struct Matrices {
  Shape subgroups, fragments;
  int64_t prefetch = 1;
  bool doubleBuffer = false, lag = false;
};

struct TileSize {
  int64_t rows, texels;
  bool flat = false;

  /// The texels that a step of a product reads.
  int64_t countReads() const { return rows + texels * kComponents; }
};

/// The length of the lines that are cut into tiles.
int64_t lineLength(const Workload &work, bool flat);
int64_t countTiles(const Workload &work, TileSize tile);

/// A team grows until each member has no more of its row than `texelsPerMember`, and further until
/// the device has `busyThreads`.
RowsAttr rowTeams(const Workload &work, int64_t threads, int64_t texelsPerMember,
                  int64_t busyThreads);

/// What sets the GPUs of phones apart from each other.
struct Phone {
  int64_t threads;
  /// Enough to hide the latency of memory.
  int64_t busyThreads;
  /// Those that fit the registers, with fp32 sums and with fp16 sums. The largest comes first.
  ArrayRef<TileSize> fullTiles, halfTiles;
  /// How many texels a thread has room for, in the sums and the reads of a window's row.
  int64_t windowTexels;
  int64_t maxSplit;
  /// A team grows until each member has no more of its row than this.
  int64_t texelsPerMember;
  /// Whether it grows further while the device idles.
  bool sharesShortRows = true;
};

/// A desktop GPU's multiprocessors.
int64_t countUnits(const schema::TargetT &target);

/// Register tiles and teams that assume no feature and no subgroup size.
Attribute phoneSchedule(const Workload &work, const CompileOptions &options, const Phone &phone);

/// The same kinds, for the many threads of a desktop GPU.
Attribute desktopTiles(const Workload &work, const CompileOptions &options);

/// Those that won for some product on a desktop GPU.
SmallVector<Matrices> provenMatrices();

/// One thread for each texel or row, with no shared memory.
Attribute fallbackSchedule(const Workload &work);

/// A schedule on the target's best matrix shape, or null if that does not apply.
MatricesAttr matricesFor(const Workload &work, const CompileOptions &options,
                         const Matrices &matrices);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_POLICIES_H
