// What each schedule keeps in shared memory, and where. Policies hold the sizes against a target's
// limit, and generators take the addresses. Both count vectors of 16 bytes.

#ifndef PUMICE_SCHEDULE_ANALYSIS_SHAREDMEMORY_H
#define PUMICE_SCHEDULE_ANALYSIS_SHAREDMEMORY_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Of a workgroup, at most.
int64_t sharedBytes(TilesAttr schedule, const Workload &work);
int64_t sharedBytes(RowsAttr schedule);
int64_t sharedBytes(VectorsAttr schedule, const Workload &work, Precision precision);
int64_t sharedBytes(MatricesAttr schedule);
int64_t sharedBytes(AttentionTeamsAttr schedule, const graph::Attention &attention);
int64_t sharedBytes(AttentionMatricesAttr schedule, const graph::Attention &attention);

/// Reading this many partial results costs about as much as one more barrier.
constexpr int64_t kRadix = 8;

/// Lines are padded to an odd length, so that a column falls into different banks.
inline int64_t oddStride(int64_t length) { return length | 1; }

//===------------------------------------------------------------------------------------------===//
// Cooperative matrices
//===------------------------------------------------------------------------------------------===//

/// A matrix of `lines`, each of so many `vectors`.
struct SharedTile {
  int64_t start, lines, vectors;

  int64_t stride() const { return oddStride(vectors); }
  int64_t size() const { return lines * stride(); }
  int64_t end() const { return start + size(); }
  Index at(Index line, Index vector) const { return line * stride() + vector + start; }
};

/// One step of the operand that has the axis m or n, as f16.
SharedTile operandTile(MatricesAttr schedule, MatricesAttr::Axis outer, bool alongDepth,
                       int64_t start);
inline int64_t countBuffers(MatricesAttr schedule) { return schedule.getDoubleBuffer() ? 2 : 1; }

/// The rows of a subgroup's fragments that one round of the epilogue takes.
int64_t roundFragments(MatricesAttr schedule);
/// In each round, the subgroups along k each leave their partial sums in the operands' place.
SharedTile accumulatorTile(MatricesAttr schedule);

/// Those that start at the same place are never in use at the same time.
struct AttentionTiles {
  AttentionTiles(AttentionMatricesAttr schedule, const graph::Attention &attention);

  int64_t size() const { return std::max({keys.end(), values.end(), mixed.end()}); }

  SharedTile queries, scores, mixed, keys, values;
  /// A row's weights replace its scores. After them comes a fragment's width of its shrink factor.
  int64_t weightVectors;
};

//===------------------------------------------------------------------------------------------===//
// Matrix-vector products
//===------------------------------------------------------------------------------------------===//

/// A workgroup, cut into teams of a power of two of threads.
struct Teams {
  int64_t threads, size;
  /// Or 0, where subgroups are not to be used.
  int64_t subgroupSize = 0;
  /// Whether neighbouring threads are in neighbouring teams, and not in one.
  bool areInterleaved = false;

  int64_t count() const { return threads / size; }
  Index teamOf(Index thread) const {
    return areInterleaved ? thread % count() : thread.floorDiv(size);
  }
  Index memberOf(Index thread) const {
    return areInterleaved ? thread.floorDiv(count()) : thread % size;
  }
  /// The members that combine their values without shared memory.
  int64_t together() const {
    return !areInterleaved && subgroupSize > 0 && size % subgroupSize == 0 ? subgroupSize : 1;
  }
  /// The parts that a team leaves of each texel.
  int64_t parts() const { return size / together(); }
  Index placeOf(Index texel, int64_t texels, Index part) const {
    return part * oddStride(texels) + texel;
  }
  int64_t placesFor(int64_t texels) const { return parts() * oddStride(texels); }
};

Teams teamsOf(VectorsAttr schedule);

/// The texels of the result that a workgroup has in each of its rows.
int64_t texelsAcross(VectorsAttr schedule);

/// The depth, cut into the pieces that one load of weights covers.
struct Pieces {
  Pieces(const Workload &work, Precision precision);

  /// Of the staged left operand. The first texels of all the pieces come first, so that
  /// neighbouring members read neighbouring banks.
  Index placeOf(int64_t row, Index piece, Index texel) const {
    return (texel + row * texels) * oddStride(count) + piece;
  }
  int64_t placesFor(int64_t rows) const { return rows * texels * oddStride(count); }

  int64_t texels, count;
};

/// A small reduction or product in a prologue. Each workgroup computes all of it, with a team for
/// each texel.
struct PrologueReduction {
  PrologueReduction(graph::Computation op, VectorsAttr schedule);

  Value result;
  graph::Definition definition;
  /// The reduction axis along which the operands' texels run, if it is one.
  std::optional<size_t> componentTerm;
  /// The reduction's extents, with that axis counted in texels.
  Shape terms;
  /// Of the result.
  Layout layout;
  Teams teams;
};

//===------------------------------------------------------------------------------------------===//
// Attention in teams
//===------------------------------------------------------------------------------------------===//

/// First it has lines of the slices' products. Then it has a record of each part of each row, for
/// each round in which parts merge.
struct TeamRecords {
  TeamRecords(AttentionTeamsAttr schedule, const graph::Attention &attention);

  /// The last round may merge twice as many as the others.
  static int64_t partsAfterRound(int64_t parts) { return parts <= 2 * kRadix ? 1 : parts / kRadix; }

  /// A record has the weighted sums, and a texel with the peak and the sum.
  int64_t recordSize() const { return mixedTexels + 1; }
  int64_t roundSize(int64_t parts) const {
    return teams * schedule.getRows() * parts * recordSize();
  }
  int64_t size() const;

  AttentionTeamsAttr schedule;
  int64_t lineStride, mixedTexels, teams;
};

/// The texels of features that each slice has.
int64_t texelsInSlice(AttentionTeamsAttr schedule, int64_t features);

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_ANALYSIS_SHAREDMEMORY_H
