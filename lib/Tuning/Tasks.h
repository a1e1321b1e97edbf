// The tuner's side of choose-schedules and generate-kernels, and the modules of its trials.

#ifndef PUMICE_LIB_TUNING_TASKS_H
#define PUMICE_LIB_TUNING_TASKS_H

#include "../Schedule/Workload.h"
#include "pumice/Tuning.h"

namespace pumice::tuning {

/// Enters the group in `options.tuning`, and gives its schedule there, or else `byPolicy`.
Attribute choose(graph::GroupOp group, const schedule::Workload &work, Attribute byPolicy,
                 const CompileOptions &options);

void noteKernel(graph::GroupOp group, StringRef kernel, Tuning &tuning);

/// The IR of `compileTrial`, ready for choose-schedules.
OwningOpRef<ModuleOp> buildTrial(const TuningTask &task, StringRef schedule, MLIRContext *context);

} // namespace pumice::tuning

#endif // PUMICE_LIB_TUNING_TASKS_H
