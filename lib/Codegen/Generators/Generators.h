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
};

void generate(const KernelContext &context, TilesAttr schedule);
void generate(const KernelContext &context, RowsAttr schedule);
void generate(const KernelContext &context, VectorsAttr schedule);
void generate(const KernelContext &context, MatricesAttr schedule);
void generate(const KernelContext &context, AttentionTeamsAttr schedule);
void generate(const KernelContext &context, AttentionMatricesAttr schedule);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_GENERATORS_GENERATORS_H
