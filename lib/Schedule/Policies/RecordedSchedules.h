#ifndef PUMICE_LIB_SCHEDULE_POLICIES_RECORDEDSCHEDULES_H
#define PUMICE_LIB_SCHEDULE_POLICIES_RECORDEDSCHEDULES_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Whether a schedule from a tuning file can be used. The file may be old, another target's, or
/// edited by hand.
bool mayBeRecorded(Attribute schedule, const Workload &work, const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_RECORDEDSCHEDULES_H
