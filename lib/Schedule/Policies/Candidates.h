// The schedules that the tuner may put in place of a policy's choice.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_CANDIDATES_H
#define PUMICE_LIB_SCHEDULE_POLICIES_CANDIDATES_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// `byPolicy`, and then others that a record may hold. The first of each kind is where its search
/// starts.
SmallVector<Attribute> listCandidates(const Workload &work, Attribute byPolicy,
                                      const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_CANDIDATES_H
