#ifndef PUMICE_TUNING_TRIAL_H
#define PUMICE_TUNING_TRIAL_H

#include "pumice/Schedule/Tuning.h"
#include "pumice/Support/MLIR.h"

namespace pumice::tuning {

/// The IR of `compileTrial`, ready for choose-schedules.
OwningOpRef<ModuleOp> buildTrial(const TuningTask &task, StringRef schedule, MLIRContext *context);

} // namespace pumice::tuning

#endif // PUMICE_TUNING_TRIAL_H
