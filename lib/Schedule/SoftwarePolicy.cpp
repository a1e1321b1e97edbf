#include "Policies.h"

namespace pumice::schedule {

Attribute softwarePolicy(const Workload &work, const CompileOptions &options) {
  // Lavapipe takes half a second to compile each matrix product in a kernel's text.
  if (MatricesAttr schedule = matricesFor(work, options, {4, 4, 1}, {1, 1, 1}))
    return schedule;
  return desktopPolicy(work, options);
}

} // namespace pumice::schedule
