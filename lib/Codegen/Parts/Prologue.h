#ifndef PUMICE_LIB_CODEGEN_PARTS_PROLOGUE_H
#define PUMICE_LIB_CODEGEN_PARTS_PROLOGUE_H

#include "Evaluator.h"
#include "pumice/Schedule/Analysis/SharedMemory.h"

namespace pumice::codegen {

/// Workgroups no larger than this are a phone's. An Adreno 660 keeps 6 waves only if a thread holds
/// at most 21 texels, so theirs have fewer loads in flight.
constexpr int64_t kPhoneThreads = 64;

/// Computes the stage into shared memory. From then on, the evaluator reads its result from there.
void buildPrologueReduction(kernel::Builder &k, Evaluator &group, const PrologueReduction &stage,
                            Index thread);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_PROLOGUE_H
