#ifndef PUMICE_LIB_GRAPH_FUSION_STOREMAPS_H
#define PUMICE_LIB_GRAPH_FUSION_STOREMAPS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// Inverts the views that lead from a convolution's result, `source`, to `viewed`. Returns the map
/// from the source's coordinates to those at which `viewed` has the same element. An element that
/// the views crop gets coordinates out of range.
///
/// Returns null if the views pad or repeat elements, or if they break up a vec4 of channels.
AffineMap invertViews(Value source, Value viewed);

} // namespace pumice::graph

#endif // PUMICE_LIB_GRAPH_FUSION_STOREMAPS_H
