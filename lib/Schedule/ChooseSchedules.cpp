// Gives each group a schedule, and each weight the layout in which its first reader is fastest:
//
//   graph.group(%x, %w)  ->  graph.group(%x, %w) schedule(#schedule.tiles<...>)

#include "Policies.h"

#include "pumice/Passes.h"
#include "pumice/Target/Target.h"

namespace pumice {
namespace schedule {
namespace {

using schema::Feature;

constexpr int64_t kTexelBytes = 16;

bool hasFeatures(const Target &target, std::initializer_list<Feature> features) {
  return llvm::all_of(features, [&](Feature feature) { return hasFeature(target, feature); });
}

bool fits(const Target &target, int64_t threads, int64_t sharedBytes) {
  return threads <= target.limits->workgroupSize && sharedBytes <= target.limits->sharedMemoryBytes;
}

bool applies(TilesAttr tiles, const Workload &work, const CompileOptions &options) {
  bool splits = work.anchor && tiles.getSplit() > 1;
  int64_t partials = tiles.getRows() * tiles.getTexels() * tiles.getThreads() * kTexelBytes;
  return work.reductions.empty() && (!splits || work.reducesFloats()) &&
         fits(options.target, tiles.getThreads(), splits ? partials : 0);
}

bool applies(RowsAttr rows, const Workload &work, const CompileOptions &options) {
  const Target &target = options.target;
  bool shares = rows.getTeam() > 1;
  return !work.reductions.empty() && (!shares || work.reducesFloats()) &&
         fits(target, rows.getThreads(), shares ? rows.getThreads() * kTexelBytes : 0) &&
         (rows.getSubgroupSize() == 0 ||
          (rows.getSubgroupSize() == target.subgroupSize && work.reducesLanes() &&
           hasFeatures(target, {Feature::SubgroupArithmetic, Feature::FixedSubgroupSize})));
}

bool applies(MatricesAttr matrices, const Workload &work, const CompileOptions &options) {
  const Target &target = options.target;
  return work.product &&
         graph::storageType(elementTypeOf(work.anchor), options.precision).isF16() &&
         matrices.getSubgroupSize() == target.subgroupSize &&
         fits(target, matrices.getThreads(), matrices.getSharedBytes()) &&
         hasFeatures(target, {Feature::CooperativeMatrix, Feature::Float16, Feature::MemoryModel,
                              Feature::FixedSubgroupSize});
}

Attribute choose(const Workload &work, const CompileOptions &options) {
  if (options.target.backend == schema::Backend::LLVM)
    return fallbackPolicy(work);
  return options.target.family == schema::Family::Desktop ? desktopPolicy(work, options)
                                                          : portablePolicy(work, options);
}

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
  Type storage = graph::storageType(elementTypeOf(weight), options.precision);
  for (const graph::Access &access : work.definition.accesses) {
    if (access.source != weight)
      continue;
    int64_t innermost = std::ssize(work.domain) + std::ssize(work.definition.reduction) - 1;
    std::optional<int64_t> depth = axisFollowing(access, innermost);
    std::optional<int64_t> lanes = axisFollowing(access, work.laneAxis);
    // Matrices read lines along the depth. Tiles read texels of results, one term after another.
    if (depth && (isa<MatricesAttr>(schedule) || !lanes))
      return graph::place(Layout::packedAlong(shape, storage, *depth), options, /*isFilter=*/true);
    if (lanes) {
      bool isDeep = depth && shape[*depth] > 1;
      return graph::place(Layout::packedAlong(shape, storage, *lanes, isDeep ? depth : lanes),
                          options, /*isFilter=*/true);
    }
  }
  // A vector is too small to save on, and may hold what f16 cannot, such as a tiny scale.
  int64_t axis = graph::innermostAxis(shape);
  if (axis < 0 || shape[axis] == sizeOf(weight))
    storage = graph::storageType(elementTypeOf(weight), Precision::Model);
  else if (int64_t aligned = work.laneAxis - (std::ssize(work.domain) - rankOf(weight));
           aligned >= 0 && aligned < rankOf(weight) && shape[aligned] > 1 &&
           shape[aligned] == work.domain[work.laneAxis])
    axis = aligned;
  return graph::place(Layout::packedAlong(shape, storage, axis), options);
}

} // namespace

bool applies(Attribute schedule, const Workload &work, const CompileOptions &options) {
  return TypeSwitch<Attribute, bool>(schedule)
      .Case<TilesAttr, RowsAttr, MatricesAttr>(
          [&](auto typed) { return applies(typed, work, options); })
      .Default(false);
}

} // namespace schedule

LogicalResult chooseSchedules(ModuleOp module, const CompileOptions &options) {
  Attribute forced;
  if (!options.schedule.empty() &&
      !(forced = parseAttribute(options.schedule, module.getContext())))
    return module.emitError() << "'" << options.schedule << "' is no schedule";

  for (auto group : graph::getModel(module).getOps<graph::GroupOp>()) {
    schedule::Workload work(group);
    Attribute chosen = group.getScheduleAttr();
    if (!chosen)
      chosen = forced && applies(forced, work, options) ? forced : schedule::choose(work, options);
    if (!applies(chosen, work, options))
      return emitUnsupported(group.getLoc())
             << "the schedule " << chosen << " does not suit this group or the target's limits";
    group.setScheduleAttr(chosen);

    for (auto [input, argument] : llvm::zip(group.getInputs(), group.getBody()->getArguments()))
      if (input.getDefiningOp<graph::WeightOp>() && input.getType() == argument.getType())
        schedule::weightLayout(argument, work, chosen, options).applyTo(input);
  }
  return success();
}

} // namespace pumice
