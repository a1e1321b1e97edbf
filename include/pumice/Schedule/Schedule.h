// The schedule dialect. ScheduleOps.td describes its attributes.

#ifndef PUMICE_SCHEDULE_SCHEDULE_H
#define PUMICE_SCHEDULE_SCHEDULE_H

#include "pumice/Support/MLIR.h"

#include "pumice/Schedule/ScheduleDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Schedule/ScheduleAttrs.h.inc"

#endif // PUMICE_SCHEDULE_SCHEDULE_H
