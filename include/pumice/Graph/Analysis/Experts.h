// Mixtures of experts. Their matrices are stacked in one weight, and a gather picks one for each
// batch of a matmul:
//
//   matmul(x: [tokens, 1, K], transpose(gather(weight: [experts, N, K], chosen: [tokens])))
//
// That gather joins the matmul's group, so the kernel reads the chosen matrices in place.

#ifndef PUMICE_GRAPH_ANALYSIS_EXPERTS_H
#define PUMICE_GRAPH_ANALYSIS_EXPERTS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// Whether the op gathers whole matrices from a constant or quantized stack of them.
bool picksMatrices(Operation *op);

/// If the op picks matrices, and only a matmul reads them through views, returns the axis of the
/// stack that is the matmul's K.
std::optional<int64_t> findExpertDepth(Operation *op);

/// Returns the stack behind a gather of matrices, or any other value as it is.
Value skipExpertChoice(Value value);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_EXPERTS_H
