// The layout of each schedule's shared memory. Policies compare the sizes with a target's limit,
// and generators take their addresses from here. Layouts count vectors of 16 bytes.

#ifndef PUMICE_SCHEDULE_ANALYSIS_SHAREDMEMORY_H
#define PUMICE_SCHEDULE_ANALYSIS_SHAREDMEMORY_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Returns an upper bound on the shared memory of one workgroup.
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

/// An array [outer][parts][inner] of partial results, which is reduced along its middle axis.
struct PartialResults {
  int64_t outer, parts, inner, stride = inner, start = 0;

  int64_t size() const { return outer * parts * stride; }
  /// `o` may be null if `outer` is 1.
  Index at(Index i, Index o, Index part) const {
    return (o ? o * parts + part : part) * stride + i + start;
  }
};

/// A workgroup, divided into teams of `size` threads that each compute some outputs together.
struct Teams {
  int64_t threads, size;
  /// 0 if subgroup operations are not to be used.
  int64_t subgroupSize = 0;
  /// Whether neighbouring threads are in different teams: 0, 1, 0, 1 instead of 0, 0, 1, 1.
  bool areInterleaved = false;

  int64_t count() const { return threads / size; }
  Index teamOf(Index thread) const {
    return areInterleaved ? thread % count() : thread.floorDiv(size);
  }
  Index memberOf(Index thread) const {
    return areInterleaved ? thread.floorDiv(count()) : thread % size;
  }
  /// How many members one subgroup operation combines, or 1 if there is none.
  int64_t subgroupWidth() const {
    return !areInterleaved && subgroupSize > 0 && size % subgroupSize == 0 ? subgroupSize : 1;
  }
  /// The partial results that remain after subgroup operations, for `outputs` in the workgroup.
  PartialResults partialResults(int64_t outputs) const {
    return {1, size / subgroupWidth(), outputs, oddStride(outputs)};
  }
};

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

Teams teamsOf(VectorsAttr schedule);

/// The vec4s of the result that a workgroup computes in each of its rows.
int64_t vec4sAcross(VectorsAttr schedule);

/// K, divided into `count` pieces of `vec4s` each. One 16-byte load covers a piece's weights.
struct Pieces {
  Pieces(const Workload &work, Precision precision);

  /// The staged left operand is [row][vec4][piece], so neighbouring threads read adjacent banks.
  Index stagedAt(int64_t row, Index piece, Index vec4) const {
    return (vec4 + row * vec4s) * oddStride(count) + piece;
  }
  int64_t stagedSize(int64_t rows) const { return rows * vec4s * oddStride(count); }

  int64_t vec4s, count;
};

/// A small reduction or contraction in a prologue. Each workgroup computes all of it, with a team
/// for each vec4 of the result.
struct PrologueReduction {
  PrologueReduction(graph::Computation op, VectorsAttr schedule);

  Value result;
  graph::Definition definition;
  /// The reduction axis along which the operands are loaded as vec4s, if there is one.
  std::optional<size_t> vectorAxis;
  /// The reduction's extents, with that axis counted in vec4s.
  Shape extents;
  Layout resultLayout;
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
