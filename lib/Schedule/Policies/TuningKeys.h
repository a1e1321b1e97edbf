// A group as text: alone, and without its names and weights.

#ifndef PUMICE_LIB_SCHEDULE_POLICIES_TUNINGKEYS_H
#define PUMICE_LIB_SCHEDULE_POLICIES_TUNINGKEYS_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// A hash of that text. Users' files hold these keys, so a change to the text, or to the syntax of
/// an op, type or layout in it, orphans their records. test_tuning_keys.py pins every kind of each.
std::string tuningKeyOf(graph::GroupOp group, const Workload &work, const CompileOptions &options);

/// A module that a trial can be built from.
std::string sourceOf(graph::GroupOp group);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_POLICIES_TUNINGKEYS_H
