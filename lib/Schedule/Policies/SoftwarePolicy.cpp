// For drivers that run on the processor, such as lavapipe: the desktop's kinds of kernel, at the
// sizes that compile soonest.

#include "AttentionSchedules.h"
#include "Policies.h"
#include "VectorSchedules.h"

namespace pumice::schedule {

Attribute softwarePolicy(const Workload &work, const CompileOptions &options) {
  if (work.attention)
    return teamAttention(work, options, /*maxTeam=*/64, /*busyThreads=*/0, /*maxRows=*/4);
  if (Attribute schedule = desktopVectors(work, options))
    return schedule;
  // Lavapipe takes half a second to compile each matrix product in a kernel's text.
  if (MatricesAttr schedule = matricesFor(work, options, {{4, 4, 1}, {1, 1, 1}}))
    return schedule;
  return desktopPolicy(work, options);
}

} // namespace pumice::schedule
