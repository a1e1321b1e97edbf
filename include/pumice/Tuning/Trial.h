#ifndef PUMICE_TUNING_TRIAL_H
#define PUMICE_TUNING_TRIAL_H

#include "pumice/Graph/IR/Graph.h"
#include "pumice/Tuning.h"

namespace pumice::tuning {

/// Returns `TuningTask::source`: a module that has only this group, and the checks of its results.
std::string trialSourceOf(graph::GroupOp group);

/// Builds the IR that `compileTrial` compiles, from choose-schedules on.
OwningOpRef<ModuleOp> buildTrial(const TuningTask &task, StringRef schedule, MLIRContext *context);

} // namespace pumice::tuning

#endif // PUMICE_TUNING_TRIAL_H
