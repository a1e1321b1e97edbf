// A policy maps a group to a schedule for one family of devices. It builds nothing.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_H
#define PUMICE_LIB_SCHEDULE_POLICIES_H

#include "Workload.h"

namespace pumice::schedule {

/// One thread for each texel or row, with no shared memory.
Attribute fallbackPolicy(const Workload &work);

/// Register tiles and shared-memory reductions. They assume no feature and no subgroup size.
Attribute portablePolicy(const Workload &work, const CompileOptions &options);

/// Cooperative matrices and subgroup reductions where they apply, and the portable ones elsewhere.
Attribute desktopPolicy(const Workload &work, const CompileOptions &options);

/// For drivers that run on the processor, such as lavapipe: the desktop's kinds of kernel, at the
/// sizes that compile soonest.
Attribute softwarePolicy(const Workload &work, const CompileOptions &options);

/// A schedule on the target's best matrix shape, or null if that does not apply.
MatricesAttr matricesFor(const Workload &work, const CompileOptions &options,
                         ArrayRef<int64_t> subgroups, ArrayRef<int64_t> fragments);

/// Whether the schedule's generator can build this group, within the target's limits.
bool applies(Attribute schedule, const Workload &work, const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_H
