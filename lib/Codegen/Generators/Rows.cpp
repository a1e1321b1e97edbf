// Row reductions, and what is computed from them: softmax, norms and global pooling.
//
// A team of threads takes one row.
//   1. For each reduction, the members reduce their shares of the row, and then all-reduce.
//   2. They pass over the row once more to store the result. If the result has one element for each
//      row, the first member stores it.

#include "../Parts/WorkgroupReduce.h"
#include "Generators.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// Passes over at most this many vec4s are unrolled, so that they share their loads in registers.
constexpr int64_t kMaxUnrolled = 8;
/// With at most this many, a GPU with subgroups also has registers for the epilogue's operands.
constexpr int64_t kMaxEarlyLoads = 4;

struct RowGenerator : KernelContext {
  RowsAttr schedule;
  /// Neighbouring threads read adjacent vec4s, whether those are in one row or in adjacent rows.
  Teams teams{schedule.getThreads(), schedule.getTeam(), schedule.getSubgroupSize(),
              /*areInterleaved=*/!work.reducesComponents()};
  Shape keptAxes = findAxes(/*areReduced=*/false), reducedAxes = findAxes(/*areReduced=*/true);
  /// The vec4s in a row, and in each member's share of it.
  Extent length = along(reducedAxes, work.vec4Extents).count(), share = ceilDiv(length, teams.size);

  Index thread, member;
  /// The row's coordinates along the kept axes.
  Coordinates row;
  Value sharedArray;

  void run() {
    Extents rows = along(keptAxes, work.vec4Extents);
    Extent groups = ceilDiv(rows.count(), teams.count());
    k.launch(teams.threads, groups, teams.subgroupSize, maxGroups, [&](Index id) {
      thread = k.threadBySubgroup();
      member = teams.memberOf(thread);
      Index number = id * teams.count() + teams.teamOf(thread);
      row = k.delinearize(number, rows);
      prepareEpilogue();
      for (graph::ReduceOp reduction : work.reductions)
        group.bind(reduction, reduceRow(reduction));
      // With one branch around the whole row, its loads can overlap.
      k.when(k.mask({{number, rows.count()}}), [&] {
        if (work.resultExtents != work.extents)
          return store(k.space.constant(0), {member, 1});
        forEachVec4({}, [&](Index vec4) { store(vec4, {vec4, length}); });
      });
    });
  }

  /// The component axis comes last, as it does in memory.
  Shape findAxes(bool areReduced) const {
    Shape axes = llvm::filter_to_vector(llvm::seq(std::ssize(work.domain)), [&](int64_t axis) {
      return llvm::is_contained(work.reducedAxes, axis) == areReduced;
    });
    std::ranges::stable_partition(axes, [&](int64_t axis) { return axis != work.componentAxis; });
    return axes;
  }

  Coordinates coordinatesOf(Index vec4) {
    Coordinates at(work.domain.size());
    Coordinates inRow = k.space.delinearize(vec4, along(reducedAxes, work.vec4Extents));
    for (auto [axis, coordinate] : llvm::zip_equal(llvm::concat<int64_t>(keptAxes, reducedAxes),
                                                   llvm::concat<Index>(row, inRow)))
      at[axis] = axis == work.componentAxis ? coordinate * kComponents + k.component() : coordinate;
    return at;
  }

  /// Visits this thread's vec4s of the row. The last may be past its end.
  void forEachVec4(MutableArrayRef<Val> carried, function_ref<void(Index vec4)> visit) {
    if (share.bound() > kMaxUnrolled)
      return loopWith(k, share, carried, [&](Index i) { visit(i * teams.size + member); });
    for (int64_t i : llvm::seq(share.bound()))
      visit(member + i * teams.size);
  }

  /// Loads a norm's scale and shift together with the row, and not after the reductions' barriers.
  void prepareEpilogue() {
    auto reduced =
        llvm::map_to_vector(work.reductions, [](graph::ReduceOp op) -> Value { return op; });
    if (teams.subgroupSize > 0 && share.bound() <= kMaxEarlyLoads &&
        work.resultExtents == work.extents)
      forEachVec4({}, [&](Index vec4) { group.prepareEpilogue(reduced, coordinatesOf(vec4)); });
  }

  Val reduceRow(graph::ReduceOp op) {
    Combiner combiner{op.getCombiner(), elementTypeOf(op), graph::isSoftmaxMaximum(op)};
    Accumulator accumulator(k, combiner, 1);
    forEachVec4(accumulator.sums, [&](Index vec4) {
      Coordinates at = coordinatesOf(vec4);
      Bounds bounds = {{vec4, length}};
      if (work.reducesComponents())
        bounds.push_back({at[work.componentAxis], work.extents[work.componentAxis]});
      Val value = group.at(op.getInput(), at), exists = k.mask(bounds);
      accumulator.add(0, k.vec4(value), exists);
    });
    Val partial = accumulator.sums[0];
    if (work.reducesComponents())
      partial = combiner.acrossComponents(partial);
    return WorkgroupReduce::butterflyReduce(k, teams, thread, combiner, partial, sharedArray);
  }

  void store(Index vec4, const Bound &exists) {
    k.when(k.mask(exists),
           [&] { group.storeResult(coordinatesOf(vec4), group.resultAt(coordinatesOf(vec4))); });
  }
};

} // namespace

void generate(const KernelContext &context, RowsAttr schedule) {
  RowGenerator{context, schedule}.run();
}

} // namespace pumice::codegen
