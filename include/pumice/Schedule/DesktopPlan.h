#ifndef PUMICE_SCHEDULE_DESKTOPPLAN_H
#define PUMICE_SCHEDULE_DESKTOPPLAN_H

#include "pumice/Options.h"
#include "pumice/Support/MLIR.h"

namespace pumice::schedule {

/// A copy of a module whose schedules are chosen, with a desktop's in place of a phone's. It keeps
/// the layouts, the weights and the limits. Null unless the target is "vulkan" and the model is
/// large enough to gain.
OwningOpRef<ModuleOp> cloneForDesktop(ModuleOp module, const CompileOptions &options);

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_DESKTOPPLAN_H
