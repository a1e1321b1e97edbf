// What schedules and generators need to know about a group of the kind attention.

#ifndef PUMICE_GRAPH_ANALYSIS_ATTENTION_H
#define PUMICE_GRAPH_ANALYSIS_ATTENTION_H

#include "pumice/Graph/IR/Attributes.h"

namespace pumice::graph {

/// The parts of matmul(softmax(scores), values), read from the roles of a group's ops.
struct Attention {
  /// Returns nothing for a group of another kind.
  static std::optional<Attention> of(GroupOp group);

  /// The two matmuls. Their results are [batch..., query, key] and [batch..., query, feature].
  MatMulOp queryKey, output;
  /// The softmax's input: the first matmul's result, scaled and masked.
  Value scores;
  /// Whether a query that sees no key gives 0, and whether probabilities that are NaN become 0.
  bool floorsSum = false, dropsNaN = false;

  Extents batch() const { return extentsOf(scores).part(0, rankOf(scores) - 2); }
  Extent queries() const { return extentsOf(scores).end()[-2]; }
  Extent keys() const { return extentsOf(scores).back(); }
  /// The head size of the keys, and that of the values.
  int64_t keySize() const { return shapeOf(queryKey->getOperand(0)).back(); }
  int64_t valueSize() const { return shapeOf(output->getResult(0)).back(); }

  /// Whether the value is the first matmul's result, or lies between that and the softmax.
  static bool isScoring(Value value) {
    std::optional<Role> role = value.getDefiningOp() ? roleOf(value.getDefiningOp()) : std::nullopt;
    return role == Role::QueryKey || role == Role::Scores;
  }
};

/// Where a causal mask starts, so that attention kernels can skip the masked keys. Query q sees
/// only the keys k < q + offset + batchOffset. With a cache of `past` rows, the offset is past + 1.
struct CausalBound {
  static std::optional<CausalBound> of(const Attention &attention);

  Extent offset;
  /// An optional tensor of i32, for sequences of different lengths, and its coordinates over the
  /// batch axes.
  Value batchOffset;
  Coordinates batchCoordinates;
  /// The comparison that has `outcome` for the keys from the bound on and no others, and its
  /// coordinates over the axes of the scores.
  Value comparison;
  Coordinates comparisonCoordinates;
  bool outcome = false;
};

/// Returns where a sliding window starts, if a mask has one: query q sees only the keys k >= q +
/// start.
std::optional<Extent> findWindowStart(const Attention &attention);

/// Whether the op computes the row maximum of a softmax, and nothing else reads it or the
/// exponentials. Such a maximum may ignore a NaN, because the sum spreads that over the whole row.
bool isSoftmaxMaximum(ReduceOp maximum);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_ATTENTION_H
