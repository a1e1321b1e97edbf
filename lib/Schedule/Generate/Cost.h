#ifndef PUMICE_LIB_SCHEDULE_GENERATE_COST_H
#define PUMICE_LIB_SCHEDULE_GENERATE_COST_H

#include "pumice/Graph/Graph.h"

namespace pumice::schedule {

/// A group's arithmetic operations, and the least bytes that it must move. Profiles divide these by
/// its time.
Extents costOf(graph::GroupOp group);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_GENERATE_COST_H
