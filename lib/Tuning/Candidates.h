// The schedules that the tuner may try in place of a policy's choice, and that a file may ask for.

#ifndef PUMICE_LIB_TUNING_CANDIDATES_H
#define PUMICE_LIB_TUNING_CANDIDATES_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::tuning {

/// Whether a schedule from a tuning file can be used. The file may be old, made for another target,
/// or edited by hand.
bool mayBeRecorded(Attribute recorded, const schedule::Workload &work,
                   const CompileOptions &options);

/// Returns `byPolicy`, followed by the other schedules that are worth a trial. The search within
/// each kind of schedule starts from the first of that kind.
SmallVector<Attribute> listCandidates(const schedule::Workload &work, Attribute byPolicy,
                                      const CompileOptions &options);

} // namespace pumice::tuning

#endif // PUMICE_LIB_TUNING_CANDIDATES_H
