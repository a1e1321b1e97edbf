// A generator builds a group's kernel as its schedule says, from the parts in ../Parts.

#ifndef PUMICE_LIB_CODEGEN_GENERATORS_GENERATORS_H
#define PUMICE_LIB_CODEGEN_GENERATORS_GENERATORS_H

#include "../Parts/Evaluator.h"
#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::codegen {

struct KernelContext {
  kernel::Builder &k;
  Evaluator &group;
  const Workload &work;
  /// The most workgroups along one axis of the grid.
  int64_t maxGroups;
  /// With `splits`, the tensor of partial results. partialShape() describes it.
  Value partials;

  int64_t splits() const { return partials ? shapeOf(partials)[0] : 1; }
  /// Returns the coordinates in `partials` of one split's share of an element.
  static Coordinates inSplit(Index split, ArrayRef<Index> at) {
    return joined<Coordinates>(split, at);
  }
  /// Returns the anchor's iteration point for an element of its result, and a position along the
  /// innermost axis of K. Any other axis of K is at 0.
  Coordinates pointAlongK(ArrayRef<Index> at, Index position) const {
    return joined<Coordinates>(at, Coordinates(work.reduction.size() - 1, k.space.constant(0)),
                               position);
  }
};

void generate(const KernelContext &context, TilesAttr schedule);
void generate(const KernelContext &context, RowsAttr schedule);
void generate(const KernelContext &context, VectorsAttr schedule);
void generate(const KernelContext &context, MatricesAttr schedule);
void generate(const KernelContext &context, DirectMatricesAttr schedule);
void generate(const KernelContext &context, AttentionTeamsAttr schedule);
void generate(const KernelContext &context, AttentionTilesAttr schedule);
void generate(const KernelContext &context, AttentionMatricesAttr schedule);
void generate(const KernelContext &context, AttentionSubgroupsAttr schedule);

/// Builds the second kernel of a schedule with `splits`.
void generateCombination(const KernelContext &context);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_GENERATORS_GENERATORS_H
