// The schedule dialect. ScheduleOps.td describes its attributes.

#ifndef PUMICE_SCHEDULE_SCHEDULE_H
#define PUMICE_SCHEDULE_SCHEDULE_H

#include "pumice/Kernel/Fragments.h"
#include "pumice/Support/MLIR.h"

#include "pumice/Schedule/ScheduleDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Schedule/ScheduleAttrs.h.inc"

namespace pumice::schedule {

/// Calls `visit` with a schedule as its own class, such as TilesAttr, and returns its result.
/// Returns false for an attribute that is no schedule. The list of classes comes from
/// ScheduleOps.td, so code that lacks an overload for a new kind of schedule does not compile.
bool visitSchedule(Attribute schedule, auto visit) {
  return TypeSwitch<Attribute, bool>(schedule)
      .template Case<
#define GET_ATTRDEF_LIST
#include "pumice/Schedule/ScheduleAttrs.cpp.inc"
          >(visit)
      .Default(false);
}

/// How many workgroups share each reduction. With more than 1, the group becomes two dispatches.
int64_t splitsOf(Attribute schedule);

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_SCHEDULE_H
