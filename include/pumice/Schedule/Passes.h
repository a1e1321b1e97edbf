// The passes that decide how kernels work.
// Pipeline.cpp has the order of all passes, and what each does.

#ifndef PUMICE_SCHEDULE_PASSES_H
#define PUMICE_SCHEDULE_PASSES_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice {

LogicalResult mergePrologues(ModuleOp module, const CompileOptions &options);
LogicalResult chooseSchedules(ModuleOp module, const CompileOptions &options);
LogicalResult specializeSizes(ModuleOp module, const CompileOptions &options);

namespace schedule {

/// Replaces the portable policy's schedules by a desktop GPU's, and keeps the layouts, the weights
/// and the limits. Returns whether any changed. None does in a model that is too small to gain.
bool rescheduleForDesktop(ModuleOp module, const CompileOptions &options);

} // namespace schedule
} // namespace pumice

#endif // PUMICE_SCHEDULE_PASSES_H
