// Which schedules are legal for a group and a target. Policies and the tuner choose among those.

#ifndef PUMICE_SCHEDULE_POLICIES_APPLIES_H
#define PUMICE_SCHEDULE_POLICIES_APPLIES_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Whether the schedule's generator can build this group, within the target's limits.
bool applies(Attribute schedule, const Workload &work, const CompileOptions &options);

/// Whether `direct_matrices` and `attention_subgroups` run on the target's own matrices.
bool knowsFragmentLayout(const schema::TargetT &target);

/// The target's largest cooperative matrix shape with f16 operands and f32 accumulators.
std::optional<Shape> matrixShape(const schema::TargetT &target);
/// The same for a group, which may need operands of bytes instead.
std::optional<Shape> matrixShape(const schema::TargetT &target, const Workload &work);

/// The target's subgroup size, or 0 unless kernels can rely on it and have subgroup reductions.
int64_t usableSubgroupSize(const schema::TargetT &target);

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_POLICIES_APPLIES_H
