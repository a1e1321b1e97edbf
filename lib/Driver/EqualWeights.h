#ifndef PUMICE_LIB_DRIVER_EQUALWEIGHTS_H
#define PUMICE_LIB_DRIVER_EQUALWEIGHTS_H

#include "pumice/Graph/IR/Layout.h"

namespace pumice {

/// Sorts weights into classes that can share memory.
///
/// Weights that are the same expression are in one class. So are large matrices with equal
/// elements, and a matrix and its transpose. For example, an embedding table of [words, width] that
/// is packed along axis 0 has the same bytes as its tied output matrix of [width, words] that is
/// packed along axis 1. With `comparesAll`, the elements of all other weights are compared too.
class EqualWeights {
public:
  explicit EqualWeights(bool comparesAll) : comparesAll(comparesAll) {}

  struct Match {
    int64_t number;
    /// Whether the weight is the transpose of the first in its class.
    bool isTransposed;

    /// Converts a layout between the weight's axes and those of the class, in either direction.
    /// Returns null for a dense layout of a transpose, which has no counterpart.
    graph::LayoutAttr convert(graph::LayoutAttr layout) const;
  };

  Match find(graph::WeightOp weight);

private:
  Match compareElements(graph::WeightOp weight);

  bool comparesAll;
  /// By the weights' identities. A class has the size of this map at its start as its number.
  DenseMap<Attribute, Match> matches;

  struct Representative {
    int64_t number;
    OwningOpRef<graph::WeightOp> weight;
  };
  /// The first weight of each class, by a hash of its type and its first elements.
  std::multimap<size_t, Representative> representatives;
};

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_EQUALWEIGHTS_H
