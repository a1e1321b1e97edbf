// For drivers that run on the processor, such as lavapipe: the desktop's kinds of kernel, at the
// sizes that compile soonest.

#include "Policies.h"

namespace pumice::schedule {
namespace {

Attribute choose(const Workload &work, const CompileOptions &options) {
  // Lavapipe takes half a second to compile each matrix product in a kernel's text.
  if (MatricesAttr schedule = matricesFor(work, options, {4, 4, 1}, {1, 1, 1}))
    return schedule;
  return kDesktopPolicy.choose(work, options);
}

} // namespace

const Policy kSoftwarePolicy = {.choose = choose, .wantsImages = true};

} // namespace pumice::schedule
