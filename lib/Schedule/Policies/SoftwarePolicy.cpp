// Drivers that run on the CPU, such as lavapipe, get the same kinds of kernel as desktop GPUs, in
// the sizes that are quickest to compile.

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

constexpr Preferences kPreferences = {
    .wantsImages = true,
    .wantsMatrices = true,
    .prologueReads = 1 << 17,
    .maxFusedQueries = INT64_MAX,
    .sharesQuantizedKernels = true,
};

Attribute choose(const Workload &work, const CompileOptions &options) {
  if (work.attention)
    return teamAttention(work, options, /*maxTeam=*/64, /*busyThreads=*/0, /*maxRows=*/4);
  if (Attribute schedule = desktopVectors(work, options))
    return schedule;
  // Lavapipe takes half a second to compile each cooperative matrix multiplication in a kernel.
  if (MatricesAttr schedule = matricesFor(work, options, {{4, 4, 1}, {1, 1, 1}});
      schedule && work.contraction->packing == 1 && work.contraction->groups == 1)
    return schedule;
  return work.contraction ? desktopTiles(work, options) : desktopPolicy(work, options);
}

const FamilyPolicy kPolicy(schema::Family::Software, kPreferences, choose);

} // namespace
} // namespace pumice::schedule
