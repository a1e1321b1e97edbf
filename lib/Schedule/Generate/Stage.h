#ifndef PUMICE_LIB_SCHEDULE_GENERATE_STAGE_H
#define PUMICE_LIB_SCHEDULE_GENERATE_STAGE_H

#include "../SharedMemory.h"
#include "Evaluator.h"

namespace pumice::schedule {

/// Workgroups no larger than this are a phone's. An Adreno 660 keeps 6 waves only if a thread holds
/// at most 21 texels, so theirs have fewer loads in flight.
constexpr int64_t kPhoneThreads = 64;

/// Computes the stage into shared memory. From then on, the evaluator reads its result from there.
void buildStage(kernel::Builder &k, Evaluator &group, const PrologueStage &stage, Index thread);

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_GENERATE_STAGE_H
