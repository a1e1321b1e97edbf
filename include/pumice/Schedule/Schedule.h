// The schedule dialect. ScheduleOps.td describes its attributes.

#ifndef PUMICE_SCHEDULE_SCHEDULE_H
#define PUMICE_SCHEDULE_SCHEDULE_H

#include "pumice/Support/MLIR.h"

#include "pumice/Schedule/ScheduleDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Schedule/ScheduleAttrs.h.inc"

namespace pumice::schedule {

/// On a group, the key by which tuning files know it.
constexpr StringLiteral kTuningKey = "graph.key";

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_SCHEDULE_H
