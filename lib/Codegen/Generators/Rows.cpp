// Row reductions, and what is computed from them: softmax, norms and global pooling.
//
// A team of threads takes one row.
//   1. For each reduction, the members reduce their shares of the row, and then all-reduce.
//      Reductions that do not depend on each other share that pass.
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

/// Returns how many of the first reductions read none of each other's results.
size_t countIndependent(ArrayRef<graph::ReduceOp> reductions) {
  DenseSet<Value> pending;
  size_t count = 0;
  for (Operation *op = reductions[0]; count < reductions.size(); op = op->getNextNode()) {
    bool waits = llvm::any_of(op->getOperands(), [&](Value in) { return pending.contains(in); });
    bool isNext = op == reductions[count];
    if (waits && isNext)
      break;
    if (waits || isNext)
      pending.insert(op->getResult(0));
    count += isNext ? 1 : 0;
  }
  return count;
}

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
      for (ArrayRef<graph::ReduceOp> left = work.reductions; !left.empty();) {
        size_t count = countIndependent(left);
        reduceRow(left.take_front(count));
        left = left.drop_front(count);
      }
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

  /// Computes reductions in one pass over the row, and binds their results.
  void reduceRow(ArrayRef<graph::ReduceOp> ops) {
    auto combiners = llvm::map_to_vector(ops, [](graph::ReduceOp op) {
      return Combiner{op.getCombiner(), elementTypeOf(op), graph::isSoftmaxMaximum(op)};
    });
    Vals sums = llvm::map_to_vector(
        combiners, [&](const Combiner &combiner) { return k.vec4(combiner.identity(k)); });
    forEachVec4(sums, [&](Index vec4) {
      Coordinates at = coordinatesOf(vec4);
      Bounds bounds = {{vec4, length}};
      if (work.reducesComponents())
        bounds.push_back({at[work.componentAxis], work.extents[work.componentAxis]});
      for (auto [op, combiner, sum] : llvm::zip_equal(ops, combiners, sums)) {
        Val value = group.at(op->getOperand(0), at), exists = k.mask(bounds);
        sum = combiner(sum, select(exists, k.vec4(value), k.vec4(combiner.identity(k))));
      }
    });
    for (auto [op, combiner, sum] : llvm::zip_equal(ops, combiners, sums)) {
      Val partial = work.reducesComponents() ? combiner.acrossComponents(sum) : sum;
      group.bind(op->getResult(0), WorkgroupReduce::butterflyReduce(k, teams, thread, combiner,
                                                                    partial, sharedArray));
    }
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
