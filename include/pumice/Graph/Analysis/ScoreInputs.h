// The tensors, such as masks, that an attention combines with its products of queries and keys.

#ifndef PUMICE_GRAPH_ANALYSIS_SCOREINPUTS_H
#define PUMICE_GRAPH_ANALYSIS_SCOREINPUTS_H

#include "pumice/Graph/Analysis/Attention.h"

namespace pumice::graph {

struct ScoreInput {
  Value tensor;
  /// Its coordinates, over the axes of the scores.
  Coordinates coordinates;
  bool variesByQuery, variesByKey;
};

/// Returns the operands, other than literals, of the ops between the first matmul and the softmax.
/// With `bound`, it describes them only for keys before that bound, where a causal mask is
/// constant.
SmallVector<ScoreInput, 2> scoreInputsOf(const Attention &attention,
                                         const std::optional<CausalBound> &bound = {});

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_SCOREINPUTS_H
