#include "TargetList.h"

#include "core/Support.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice {

std::vector<ListedTarget> listTargets(ArrayRef<PlanTarget> targets, const CompileOptions &options) {
  using enum ListedTarget::Plan;
  using schema::Family;
  std::vector<ListedTarget> list;
  for (auto [number, each] : llvm::enumerate(targets)) {
    bool isVulkan = each.target.backend == schema::Backend::Vulkan;
    if (targets.size() > 1 && !isVulkan)
      fail(Error::Kind::BadInput, "'", each.target.name,
           "' cannot be one of several targets\n  compile for it alone");
    std::filesystem::path folder = options.dumpDirectory;
    if (!folder.empty() && targets.size() > 1)
      folder /= std::to_string(number);

    // A tuned plan is for the device that it was tuned on, which might prefer a desktop's plan.
    bool isPortable = each.target.name == "vulkan" && !each.tuning;
    if (isPortable && each.target.family == Family::Desktop) {
      list.push_back({each, {}, /*borrowsWeights=*/false, Never});
      list.back().target.family = Family::Portable;
      list.push_back({each, folder, /*borrowsWeights=*/true});
      continue;
    }
    list.push_back({each, folder});
    if (isPortable && isVulkan && !options.expose) {
      list.push_back({each, {}, /*borrowsWeights=*/true, IfLarge});
      list.back().target.family = Family::Desktop;
    }
  }
  return list;
}

bool isLarge(const graph::EntryModule &entry) {
  // With fewer multiply-adds, a desktop GPU spends its time between dispatches under any plan.
  constexpr double kLeastWork = 5e7;
  graph::loadSymbols(*entry.module);
  auto count = [&](const Extents &extents) {
    return static_cast<double>(
        product(schedule::typicalSizes(extents, entry.module.get().getContext())));
  };
  double work = 0;
  for (func::FuncOp function : graph::graphsOf(*entry.module))
    for (auto op : function.getOps<graph::Computation>())
      if (isa<graph::ConvOp, graph::MatMulOp>(op))
        work += count(extentsOf(op->getResult(0))) * count(op.define().reduction);
  return work >= kLeastWork;
}

} // namespace pumice
