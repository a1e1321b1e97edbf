// Gives each group a schedule, and each weight the layout in which its first reader is fastest:
//
//   graph.group(%x, %w)  ->  graph.group(%x, %w) schedule(#schedule.tiles<...>)

#include "WeightLayouts.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Schedule/Passes.h"
#include "pumice/Schedule/Policies/Policies.h"
#include "pumice/Schedule/Tuning.h"
#include "pumice/Support/Diagnostics.h"

namespace pumice {
namespace {

using namespace schedule;

/// In order of precedence: the group's own schedule, a tuned one, `forced`, and the policy's.
Attribute choose(graph::GroupOp group, const Workload &work, Attribute forced,
                 const CompileOptions &options) {
  if (Attribute own = group.getScheduleAttr())
    return own;
  Attribute usual = forced && applies(forced, work, options) ? forced : applyPolicy(work, options);
  return options.tuning ? options.tuning->chooseSchedule(group, usual, options) : usual;
}

} // namespace

LogicalResult chooseSchedules(ModuleOp module, const CompileOptions &options) {
  Attribute forced;
  if (!options.schedule.empty()) {
    forced = parseAttribute(options.schedule, module.getContext());
    if (!forced)
      return module.emitError() << "'" << options.schedule << "' is no schedule";
  }

  SmallVector<graph::GroupOp> groups = graph::groupsOf(module);
  WeightLayouts weights(options);
  for (graph::GroupOp group : groups) {
    weights.recall(group);
    Workload work(group, Workload::Sizes::Typical);
    Attribute chosen = choose(group, work, forced, options);
    if (!applies(chosen, work, options))
      return emitUnsupported(group.getLoc())
             << "the schedule " << chosen << " does not suit this group or the target's limits";
    group.setScheduleAttr(chosen);
    weights.layOut(group, work);
  }
  for (graph::GroupOp group : groups)
    weights.layOutTables(group);
  return success();
}

} // namespace pumice
