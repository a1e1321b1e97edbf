// A generator builds a group's kernel from a schedule. It chooses nothing.

#ifndef PUMICE_LIB_SCHEDULE_GENERATORS_H
#define PUMICE_LIB_SCHEDULE_GENERATORS_H

#include "Evaluator.h"
#include "Workload.h"

namespace pumice::schedule {

struct KernelContext {
  kernel::Builder &k;
  Evaluator &group;
  const Workload &work;
  /// The most workgroups along one axis of the grid.
  int64_t maxGroups;
};

void generate(const KernelContext &context, TilesAttr schedule);
void generate(const KernelContext &context, RowsAttr schedule);
void generate(const KernelContext &context, MatricesAttr schedule);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_GENERATORS_H
