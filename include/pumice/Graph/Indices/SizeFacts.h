// What a model's checks say about its sizes. It decides which extents have to be able to broadcast.
//
// In Add([n, 6], [m, 6]), either operand may have one row and be read repeatedly. That costs an
// index calculation, and often a fusion. It is needless if the model also concatenates the two
// along their columns, because every run in which n and m differ then fails.

#ifndef PUMICE_GRAPH_INDICES_SIZEFACTS_H
#define PUMICE_GRAPH_INDICES_SIZEFACTS_H

#include "pumice/Graph/Indices/Extent.h"

namespace pumice::graph {

class SizeFacts {
public:
  /// Notes that `condition` is not 0 in any run that succeeds.
  void add(Index condition) { conditions.insert(condition); }

  /// Notes a cache's length. An extent that has to match a cache never broadcasts.
  void addCacheLength(Index length);
  bool followsCache(const Extent &extent) const;

  /// Whether a run may succeed in which `own` is 1 and `other` is not. If in doubt, it may.
  bool mayStretch(const Extent &own, const Extent &other);

  /// Withdraws each yes of mayStretch() that later facts have disproved, and returns whether there
  /// was one that depends only on the inputs' shapes.
  bool reconsider();

private:
  bool search(Index own, Index other) const;

  llvm::SetVector<Index> conditions, cacheLengths;
  llvm::MapVector<std::pair<Index, Index>, bool> answers;
};

} // namespace pumice::graph

#endif // PUMICE_GRAPH_INDICES_SIZEFACTS_H
