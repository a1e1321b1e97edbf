// The second plan of the portable target. A phone is busy with 3,000 threads and a desktop GPU with
// ten times as many. Splitting sums that far costs a phone its reuse of texels, so no one schedule
// serves both.

#include "pumice/Schedule/DesktopPlan.h"

#include "pumice/Graph/IR/Groups.h"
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

OwningOpRef<ModuleOp> cloneForDesktop(ModuleOp module, const CompileOptions &options) {
  // A tuned plan is for the device that it was tuned on, which might take the other one.
  if (options.target.name != "vulkan" || options.target.backend != schema::Backend::Vulkan ||
      options.tuning || countMultiplyAdds(module) < kLeastWork)
    return nullptr;

  OwningOpRef<ModuleOp> copy = module.clone();
  bool differs = false;
  for (graph::GroupOp group : graph::groupsOf(*copy)) {
    Workload work(group, Workload::Sizes::Typical);
    Attribute phone = group.getScheduleAttr(), desktop = desktopPolicy(work, options);
    // Weights are packed for a kind of schedule. One that the policy did not choose is the user's.
    if (desktop != phone && desktop.getTypeID() == phone.getTypeID() &&
        phone == applyPolicy(work, options) && applies(desktop, work, options)) {
      group.setScheduleAttr(desktop);
      differs = true;
    }
  }
  return differs ? std::move(copy) : nullptr;
}

} // namespace pumice::schedule
