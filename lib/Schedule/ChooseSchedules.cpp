// Gives each group a schedule, and each weight the layout in which its first reader is fastest:
//
//   graph.group(%x, %w)  ->  graph.group(%x, %w) schedule(#schedule.tiles<...>)

#include "Policies.h"

#include "../Tuning/Tasks.h"
#include "pumice/Graph/Constants.h"
#include "pumice/Passes.h"

namespace pumice {
namespace schedule {
namespace {

/// The axis of the access's source that steps with the given axis of the iteration space.
std::optional<int64_t> axisFollowing(const graph::Access &access, int64_t iterationAxis) {
  Index variable = getAffineDimExpr(iterationAxis, access.source.getContext());
  const Index *found = llvm::find(access.coordinates, variable);
  if (found == access.coordinates.end())
    return std::nullopt;
  return found - access.coordinates.begin();
}

Layout weightLayout(BlockArgument weight, const Workload &work, Attribute schedule,
                    const CompileOptions &options) {
  ArrayRef<int64_t> shape = shapeOf(weight);
  auto tiles = dyn_cast<TilesAttr>(schedule);
  auto place = [&](const Layout &buffer, bool isFilter) {
    return tiles && tiles.getBufferWeights() ? buffer : graph::place(buffer, options, isFilter);
  };
  Type storage = graph::storageType(graph::outerValue(weight), options.precision);
  for (const graph::Access &access : work.definition.accesses) {
    if (access.source != weight)
      continue;
    int64_t innermost = std::ssize(work.domain) + std::ssize(work.definition.reduction) - 1;
    std::optional<int64_t> depth = axisFollowing(access, innermost);
    std::optional<int64_t> lanes = axisFollowing(access, work.laneAxis);
    // Matrices read lines along the depth. Tiles read texels of results, one term after another.
    if (depth && (isa<MatricesAttr>(schedule) || !lanes))
      return place(Layout::packedAlong(shape, storage, *depth), /*isFilter=*/true);
    if (lanes) {
      bool isDeep = depth && shape[*depth] > 1;
      return place(Layout::packedAlong(shape, storage, *lanes, isDeep ? depth : lanes),
                   /*isFilter=*/true);
    }
  }
  // A vector is too small to save on, and may hold a tiny scale. A mask may hold the lowest float.
  int64_t axis = graph::innermostAxis(shape);
  if (axis < 0 || shape[axis] == sizeOf(weight) ||
      (storage.isF16() && graph::overflowsHalf(graph::outerValue(weight))))
    storage = elementTypeOf(weight);
  int64_t aligned = work.laneAxis - (std::ssize(work.domain) - rankOf(weight));
  if (work.laneAxis >= 0 && aligned >= 0 && aligned < rankOf(weight) && shape[aligned] > 1 &&
      shape[aligned] == work.extents[work.laneAxis].bound())
    axis = aligned;
  return place(Layout::packedAlong(shape, storage, axis), /*isFilter=*/false);
}

} // namespace

} // namespace schedule

LogicalResult chooseSchedules(ModuleOp module, const CompileOptions &options) {
  bool forces = !options.schedule.empty();
  Attribute forced = forces ? parseAttribute(options.schedule, module.getContext()) : Attribute();
  if (forces && !forced)
    return module.emitError() << "'" << options.schedule << "' is no schedule";

  SmallVector<graph::GroupOp> groups;
  for (func::FuncOp function : graph::graphsOf(module))
    llvm::append_range(groups, function.getOps<graph::GroupOp>());
  for (graph::GroupOp group : groups) {
    schedule::Workload work(group, schedule::Workload::Sizes::Typical);
    Attribute chosen = group.getScheduleAttr();
    if (!chosen)
      chosen = forced && applies(forced, work, options)
                   ? forced
                   : schedule::policyFor(options.target).choose(work, options);
    if (options.tuning && !group.getScheduleAttr())
      chosen = tuning::choose(group, work, chosen, options);
    if (!applies(chosen, work, options))
      return emitUnsupported(group.getLoc())
             << "the schedule " << chosen << " does not suit this group or the target's limits";
    group.setScheduleAttr(chosen);

    for (auto [input, argument] : llvm::zip(group.getInputs(), group.getBody()->getArguments()))
      if (input.getDefiningOp<graph::WeightOp>() && !Layout::isAssigned(input))
        schedule::weightLayout(argument, work, chosen, options).applyTo(input);
  }
  return success();
}

} // namespace pumice
