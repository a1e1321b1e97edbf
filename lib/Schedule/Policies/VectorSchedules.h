// The schedules of products with one or a few rows. They read each weight once, so memory sets
// their pace.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_VECTORSCHEDULES_H
#define PUMICE_LIB_SCHEDULE_POLICIES_VECTORSCHEDULES_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// The policies' choices: null for a group that is no such product.
VectorsAttr desktopVectors(const Workload &work, const CompileOptions &options);
VectorsAttr phoneVectors(const Workload &work, const CompileOptions &options, int64_t threads,
                         int64_t busyThreads);

/// For the tuner. The first is where its search starts.
SmallVector<Attribute> vectorCandidates(const Workload &work, const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_VECTORSCHEDULES_H
