// Recognizes constants that are triangles or bands, as causal masks and sliding windows are.

#ifndef PUMICE_GRAPH_CONSTANTS_BANDS_H
#define PUMICE_GRAPH_CONSTANTS_BANDS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// A matrix whose elements are `inside` where first <= column - row <= last, and `outside`
/// elsewhere. A lower triangle has no `first`.
struct Band {
  std::optional<int64_t> first;
  int64_t last;
  double inside, outside;
};

/// Returns the band that every matrix of a constant expression equals, if there is one.
std::optional<Band> findBand(Value value);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_CONSTANTS_BANDS_H
