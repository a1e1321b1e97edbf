// Attention has no op of its own. This finds it among the ops that spell it out.

#ifndef PUMICE_LIB_GRAPH_FUSION_MATCHATTENTION_H
#define PUMICE_LIB_GRAPH_FUSION_MATCHATTENTION_H

#include "pumice/Graph/IR/Groups.h"

namespace pumice::graph {

struct AttentionMatch {
  MatMulOp queryKey, output;
  /// These two, and every op between them. Nothing else reads the results in between.
  Roles roles;
};

/// Matches matmul(softmax(scores), values), where the scores follow element by element from
/// matmul(queries, keys). `output` is the matmul with the values.
std::optional<AttentionMatch> matchAttention(MatMulOp output);

} // namespace pumice::graph

#endif // PUMICE_LIB_GRAPH_FUSION_MATCHATTENTION_H
