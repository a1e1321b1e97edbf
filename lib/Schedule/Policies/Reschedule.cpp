// Gives a module of the portable target a desktop GPU's schedules. A phone is busy with 3,000
// threads, and a desktop GPU needs ten times as many. Splitting sums that far would cost a phone
// its reuse of texels, so no one schedule serves both.

#include "pumice/Graph/IR/Groups.h"
#include "pumice/Schedule/Passes.h"
#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

/// With fewer multiply-adds, a desktop GPU spends its time between dispatches under any schedule.
constexpr double kLeastWork = 5e7;

double countMultiplyAdds(ModuleOp module) {
  double count = 0;
  for (graph::GroupOp group : graph::groupsOf(module))
    if (Workload work(group, Workload::Sizes::Typical); work.contraction)
      count += static_cast<double>(product(work.domain)) * product(work.reduction);
  return count;
}

} // namespace

bool rescheduleForDesktop(ModuleOp module, const CompileOptions &options) {
  if (countMultiplyAdds(module) < kLeastWork)
    return false;
  bool differs = false;
  for (graph::GroupOp group : graph::groupsOf(module)) {
    Workload work(group, Workload::Sizes::Typical);
    Attribute phone = group.getScheduleAttr(), desktop = desktopPolicy(work, options);
    // Weights are packed for a kind of schedule. One that the policy did not choose is the user's.
    if (desktop != phone && desktop.getTypeID() == phone.getTypeID() &&
        phone == applyPolicy(work, options) && applies(desktop, work, options)) {
      group.setScheduleAttr(desktop);
      differs = true;
    }
  }
  return differs;
}

} // namespace pumice::schedule
