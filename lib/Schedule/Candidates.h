// The schedules that the tuner may put in place of a policy's choice.

#ifndef PUMICE_LIB_SCHEDULE_CANDIDATES_H
#define PUMICE_LIB_SCHEDULE_CANDIDATES_H

#include "Workload.h"

namespace pumice::schedule {

/// `byPolicy`, and then others that apply. The first of each kind is where its search starts.
SmallVector<Attribute> listCandidates(const Workload &work, Attribute byPolicy,
                                      const CompileOptions &options);

/// Whether a schedule from a tuning file, which may be old or another target's, can be used.
bool mayReplace(Attribute schedule, const Workload &work, const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_CANDIDATES_H
