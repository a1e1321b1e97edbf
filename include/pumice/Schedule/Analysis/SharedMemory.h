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
int64_t sharedBytes(MatricesAttr schedule, const Contraction &problem);
int64_t sharedBytes(AttentionMatricesAttr schedule, const graph::Attention &attention);
int64_t sharedBytes(AttentionSubgroupsAttr schedule, const graph::Attention &attention);

/// Reading this many partial results costs about as much as one more barrier.
constexpr int64_t kRadix = 8;

/// Lines are padded to an odd length, so that a column falls into different banks.
inline int64_t oddStride(int64_t length) { return length | 1; }

/// An array [outer][parts][inner] of partial results, which is reduced along its middle axis.
struct PartialResults {
  int64_t outer = 1, parts = 1, inner = 1, stride = inner, start = 0;

  int64_t size() const { return outer * parts * stride; }
  /// `o` may be null if `outer` is 1.
  Index at(Index i, Index o, Index part) const {
    return (o ? o * parts + part : part) * stride + i + start;
  }
  /// What one round of a tree writes after this array. The last round may merge 2 * kRadix parts.
  PartialResults nextRound() const {
    return {outer, parts <= 2 * kRadix ? 1 : parts / kRadix, inner, stride, start + size()};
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

/// A matrix of `lines`, each of which has so many `vectors`.
struct SharedTile {
  int64_t start, lines, vectors;
  /// How many of an operand's elements each vector holds.
  int64_t perVector = kHalvesPerVector;

  int64_t stride() const { return oddStride(vectors); }
  int64_t size() const { return lines * stride(); }
  int64_t end() const { return start + size(); }
  Index at(Index line, Index vector) const { return line * stride() + vector + start; }
  /// These return the vector that holds an element of an operand, or one of 32-bit sums.
  Index elementAt(Index line, Index column) const { return at(line, column.floorDiv(perVector)); }
  Index floatAt(Index line, Index column) const { return at(line, column.floorDiv(kComponents)); }
  /// Permutes short lines, so that eight consecutive vectors fall into different banks. With four
  /// vectors in a line, the order is 0, 4, 1, 5, 2, 6, 3, 7.
  Index spread(Index line) const;
};

/// The tiles of the left and the right operand for one iteration. They hold f16, or words of bytes,
/// which always run along K.
std::array<SharedTile, 2> operandTiles(MatricesAttr schedule, const Contraction &problem,
                                       bool isLhsAlongK, bool isRhsAlongK);
int64_t countBuffers(auto schedule) { return schedule.getDoubleBuffer() ? 2 : 1; }
/// How many rows of a subgroup's fragments one round of the epilogue takes.
int64_t roundFragments(MatricesAttr schedule);
/// The f32 sums of one round. They overwrite the operands, with a tile for each subgroup along K.
SharedTile accumulatorTile(MatricesAttr schedule);
inline PartialResults partialSums(MatricesAttr schedule) {
  return {1, schedule.getSubgroups()[MatricesAttr::K], accumulatorTile(schedule).size()};
}
int64_t sharedVectors(MatricesAttr schedule, const std::array<SharedTile, 2> &operands);

/// Tiles that start at the same address are never in use at the same time.
struct MatrixAttentionTiles {
  MatrixAttentionTiles(AttentionMatricesAttr schedule, const graph::Attention &attention);

  int64_t size() const { return std::max({keys.end(), values.end(), output.end()}); }

  SharedTile queries, scores, output, keys, values;
  /// A row's f16 weights overwrite its scores. One fragment's width of its rescaling factor
  /// follows.
  int64_t weightVectors;
};

/// The queries come first, and make way for the buffers of keys and values. At the end, those make
/// way for the records of subgroups that merge their rows.
struct SubgroupAttentionTiles {
  SubgroupAttentionTiles(AttentionSubgroupsAttr schedule, const graph::Attention &attention);

  SharedTile queries, keys, values;
  int64_t size;
};

/// Whether each thread of `direct_matrices` gets pairs of adjacent vec4s, which it stores as one.
bool storesPairs(ArrayRef<int64_t> subgroups, ArrayRef<int64_t> fragments,
                 const Contraction &problem);

/// The two buffers of a staged left operand. At the end, the partial sums overwrite them.
struct DirectTiles {
  explicit DirectTiles(DirectMatricesAttr schedule);

  /// A step has two lhs, each with a vector for each thread of a subgroup. The padding puts the
  /// writes of two steps into different banks.
  static constexpr int64_t kStepSize = 2 * kFragmentThreads + kQuadSize;
  Index at(Index fragment, Index step, int64_t slice, Index thread) const {
    return (fragment * steps + step) * kStepSize + slice * kFragmentThreads + thread;
  }
  int64_t size() const {
    return std::max(2 * bufferSize, partialSums.parts > 1 ? partialSums.size() : 0);
  }

  /// The workgroup's steps in an iteration, and a thread's vec4s of sums.
  int64_t steps, outputs, bufferSize;
  PartialResults partialSums;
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
// Attention in registers
//===------------------------------------------------------------------------------------------===//

/// The main loop reduces `products` across slices. Afterwards, the same memory holds `records` for
/// each round in which parts merge. A record is a row's output, and a vec4 of softmax statistics.
struct AttentionPartials {
  AttentionPartials(AttentionTeamsAttr schedule, const graph::Attention &attention);

  int64_t size() const;

  PartialResults products, records;
};

int64_t vec4sInSlice(AttentionTeamsAttr schedule, int64_t features);

/// The teams of `attention_tiles` reduce their rows' `statistics`, four rows to a vec4. A block's
/// softmax weights follow those, with a line for each row.
struct AttentionWeights {
  explicit AttentionWeights(AttentionTilesAttr schedule);

  Index at(Index team, int64_t row, Index column) const {
    return weights.at(team * rows + row, column);
  }
  int64_t size() const { return weights.end(); }

  int64_t rows;
  PartialResults statistics;
  SharedTile weights;
};

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_ANALYSIS_SHAREDMEMORY_H
