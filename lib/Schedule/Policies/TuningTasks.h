// How a compilation takes schedules from a `Tuning`, and tells it of its groups.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_TUNINGTASKS_H
#define PUMICE_LIB_SCHEDULE_POLICIES_TUNINGTASKS_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Enters the group in `options.tuning`, and gives its schedule there, or else `byPolicy`.
Attribute chooseTuned(graph::GroupOp group, const Workload &work, Attribute byPolicy,
                      const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_TUNINGTASKS_H
