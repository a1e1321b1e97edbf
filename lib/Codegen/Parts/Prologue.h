#ifndef PUMICE_LIB_CODEGEN_PARTS_PROLOGUE_H
#define PUMICE_LIB_CODEGEN_PARTS_PROLOGUE_H

#include "WorkgroupReduce.h"

namespace pumice::codegen {

/// Workgroups of at most this size are meant for phones, and keep fewer loads in flight. An Adreno
/// 660 runs 6 waves only if a thread holds at most 21 vec4s.
constexpr int64_t kPhoneThreads = 64;

/// Computes a prologue's reduction into shared memory, where the evaluator then reads its result.
void buildPrologueReduction(kernel::Builder &k, Evaluator &group,
                            const PrologueReduction &reduction, Index thread);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_PROLOGUE_H
