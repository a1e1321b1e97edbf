// Which schedules a group and a target can take. None of this is a matter of preference.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_APPLIES_H
#define PUMICE_LIB_SCHEDULE_POLICIES_APPLIES_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Whether the schedule's generator can build this group, within the target's limits.
bool applies(Attribute schedule, const Workload &work, const CompileOptions &options);

/// The target's largest, of those with f16 operands and f32 sums.
std::optional<Shape> matrixShape(const schema::TargetT &target);

/// 0 unless kernels can count on the size of subgroups, and reduce within them.
int64_t usableSubgroupSize(const schema::TargetT &target);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_APPLIES_H
