// The policies, and the parts that they are made of.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_H
#define PUMICE_LIB_SCHEDULE_POLICIES_H

#include "Workload.h"
#include "pumice/Schedule/Policy.h"

namespace pumice::schedule {

extern const Policy kAdrenoPolicy, kMaliPolicy, kDesktopPolicy, kSoftwarePolicy;

/// A TilesAttr by the names of its parameters.
struct Tiles {
  int64_t threads, columns, rows = 1, texels = 1, unroll = kLanes, split = 1;
  bool flat = false, peel = false, halfSums = false, bufferWeights = false;

  TilesAttr toAttr(MLIRContext *context) const;
};

struct TileSize {
  int64_t rows, texels;
  bool flat = false;

  /// The texels that a step of a product reads.
  int64_t countReads() const { return rows + texels * kLanes; }
};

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

/// Register tiles and teams that assume no feature and no subgroup size.
Attribute phoneSchedule(const Workload &work, const CompileOptions &options, const Phone &phone);

/// The same kinds, for the many threads of a desktop GPU.
Attribute desktopTiles(const Workload &work, const CompileOptions &options);

/// One thread for each texel or row, with no shared memory.
Attribute fallbackSchedule(const Workload &work);

/// A schedule on the target's best matrix shape, or null if that does not apply.
MatricesAttr matricesFor(const Workload &work, const CompileOptions &options,
                         ArrayRef<int64_t> subgroups, ArrayRef<int64_t> fragments);

/// Whether the schedule's generator can build this group, within the target's limits.
bool applies(Attribute schedule, const Workload &work, const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_H
