// Each team takes one vec4 of the result at a time, and its members split the reduction. The
// results stay in shared memory, where a tree reduction combines the members' shares.

#include "Prologue.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// The vec4 loads that a thread has in flight. They take half of its registers in a full workgroup.
constexpr int64_t kMaxLoadsInFlight = 16;

/// Reads one element of a tensor in `layout`, or four if the coordinates depend on the component.
Val readElements(kernel::Builder &k, const Layout &layout, ArrayRef<Index> at,
                 function_ref<Val(Index)> readVec4) {
  auto [vec4, component] = layout.addressOf(k.space, at);
  if (dependsOn(vec4, k.component()) ||
      (component != k.component() && dependsOn(component, k.component())))
    return k.vector(kComponents, [&](int64_t each) {
      return readElements(k, layout, k.atComponent(at, each), readVec4);
    });
  Val value = readVec4(k.clamp(vec4[0], layout.getTexelCount()));
  return component == k.component()
             ? value
             : k.make<vector::ExtractOp>(value, OpFoldResult(k.emit(component)));
}

/// Returns one team member's partial result for each component of the result's vec4 `output`.
Vals reduceShare(kernel::Builder &k, Evaluator &group, const PrologueReduction &reduction,
                 Combiner combiner, Index output, Index member) {
  const auto &[result, definition, vectorAxis, extents, layout, teams] = reduction;
  Coordinates at(rankOf(result));
  Coordinates stored = k.space.delinearize(output, layout.getStoredShape());
  for (auto [axis, coordinate] : llvm::zip_equal(layout.getOrder(), stored))
    at[axis] = coordinate;
  int64_t axis = layout.getContiguousAxis(), extent = shapeOf(result)[axis];
  Index first = at[axis] * kComponents;

  // If loads run along the reduction, each component of the output needs its own vec4 of sums.
  SmallVector<Coordinates> outputs;
  for (int64_t component : llvm::seq(vectorAxis ? std::min(kComponents, extent) : 1)) {
    at[axis] = vectorAxis ? k.clamp(first + component, extent) : first + k.component();
    outputs.push_back(at);
  }
  Accumulator accumulator(k, combiner, std::ssize(outputs));

  int64_t length = product(extents), share = ceilDiv(length, teams.size);
  int64_t loads = teams.threads > kPhoneThreads ? kMaxLoadsInFlight : kMaxLoadsInFlight / 2;
  int64_t iterations = ceilDiv(share * std::ssize(outputs), loads);
  int64_t unroll = ceilDiv(share, iterations);
  loopWith(k, iterations, accumulator.sums, [&](Index iteration) {
    for (int64_t position : llvm::seq(unroll)) {
      Index number = (iteration * unroll + position) * teams.size + member;
      Coordinates element = k.delinearize(number, extents);
      Bounds bounds = {{number, length}};
      if (vectorAxis) {
        element[*vectorAxis] = element[*vectorAxis] * kComponents + k.component();
        bounds.push_back({element[*vectorAxis], definition.reduction[*vectorAxis]});
      }
      Val exists = k.mask(bounds);
      for (int64_t i : llvm::seq(std::ssize(outputs))) {
        auto point = joined<Coordinates>(outputs[i], element);
        accumulator.add(i, k.vec4(group.bodyAt(definition, combiner.type, point)), exists);
      }
    }
  });

  const Vals &sums = accumulator.sums;
  if (!vectorAxis)
    return {sums[0][0], sums[0][1], sums[0][2], sums[0][3]};
  return llvm::map_to_vector(sums, [&](Val sum) { return combiner.acrossComponents(sum); });
}

} // namespace

void buildPrologueReduction(kernel::Builder &k, Evaluator &group,
                            const PrologueReduction &reduction, Index thread) {
  const Teams &teams = reduction.teams;
  int64_t count = reduction.resultLayout.getTexelCount();
  Combiner combiner{reduction.definition.combiner, elementTypeOf(reduction.result)};
  WorkgroupReduce totals(k, teams, thread, teams.partialResults(count), combiner);
  k.repeat(ceilDiv(count, teams.count()), [&](Index iteration) {
    Index output = iteration * teams.count() + teams.teamOf(thread);
    // Teams without an output skip the loads, which would take bandwidth from the others.
    k.when(count > 1 ? k.mask({{output, count}}) : Val(), [&] {
      totals.writeComponents(output, reduceShare(k, group, reduction, combiner,
                                                 k.clamp(output, count), teams.memberOf(thread)));
    });
  });
  // A single vec4, such as the statistics of a norm, is read once and stays in registers.
  totals.reduce(count == 1 ? kRadix : 1);
  Val only = count == 1 ? totals.read(k.space.constant(0)) : Val();
  group.provide(reduction.result, [&k, totals, only, layout = reduction.resultLayout](auto at) {
    return readElements(k, layout, at, [&](Index vec4) { return only ? only : totals.read(vec4); });
  });
}

} // namespace pumice::codegen
