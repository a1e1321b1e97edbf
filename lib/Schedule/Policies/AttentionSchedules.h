// The schedules that each kind of device prefers for attention.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_ATTENTIONSCHEDULES_H
#define PUMICE_LIB_SCHEDULE_POLICIES_ATTENTIONSCHEDULES_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// One thread for each query, with no shared memory.
Attribute fallbackAttention(const Workload &work);

/// Teams of up to `maxTeam` threads, which grow until the device has `busyThreads`.
Attribute teamAttention(const Workload &work, const CompileOptions &options, int64_t maxTeam,
                        int64_t busyThreads, int64_t maxRows);

/// Cooperative matrices where they apply and there are enough queries, or else teams.
Attribute desktopAttention(const Workload &work, const CompileOptions &options);

/// For the tuner.
SmallVector<Attribute> attentionCandidates(const Workload &work, const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_ATTENTIONSCHEDULES_H
