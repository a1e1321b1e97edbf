// Attention has no op of its own. This finds it among the ops that spell it out.

#ifndef PUMICE_GRAPH_ANALYSIS_ATTENTION_H
#define PUMICE_GRAPH_ANALYSIS_ATTENTION_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// matmul(softmax(scores), values), where the scores follow element by element from matmul(queries,
/// keys). Nothing else reads what lies between the two products.
struct Attention {
  static std::optional<Attention> endingIn(MatMulOp mixture);
  static std::optional<Attention> of(GroupOp group);

  /// [batch..., query, key] and [batch..., query, feature].
  MatMulOp product, mixture;
  /// What the softmax takes. It has the product's extents.
  Value scores;
  /// The ops after the product that lead to the scores, and those from there to the mixture.
  llvm::SetVector<Operation *> scoring, softmax;
  /// Whether a query that sees no key has weights of 0, and whether weights that are NaN become 0.
  bool floorsSum = false, dropsNaN = false;

  Extents batch() const { return extentsOf(scores).part(0, rankOf(scores) - 2); }
  Extent queries() const { return extentsOf(scores).end()[-2]; }
  Extent keys() const { return extentsOf(scores).back(); }
  /// The features of a key, and those of a value.
  int64_t depth() const { return shapeOf(product->getOperand(0)).back(); }
  int64_t width() const { return shapeOf(mixture->getResult(0)).back(); }

  bool isScoring(Value value) const {
    return value.getDefiningOp() == product || scoring.contains(value.getDefiningOp());
  }
};

/// The scores of a query are minus infinity from the key `query + lead + more` on.
struct CausalBound {
  static std::optional<CausalBound> of(const Attention &attention);

  Extent lead;
  /// A tensor of i32 or null, and its coordinates over the batch axes.
  Value more;
  Coordinates at;
};

/// Whether the op gives the row maximum of a softmax, and nothing else reads it or the powers. It
/// may then pass over a NaN, which reaches the whole row through the sum.
bool isSoftmaxMaximum(ReduceOp peak);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_ATTENTION_H
