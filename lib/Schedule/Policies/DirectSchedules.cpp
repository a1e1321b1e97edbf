// Chooses among the schedules of the kind `direct_matrices`, by a cost model.

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;
using Grid = std::array<int64_t, 3>;

/// The most registers that a thread can have.
constexpr int64_t kMaxRegisters = 255;

/// Where registers are short, the driver can do with this many fewer than it would take.
constexpr int64_t kSpare = 24;

/// The parameters of a DirectMatricesAttr. Hundreds are compared for each group, which is too many
/// to make attributes of.
struct Direct {
  Grid subgroups, fragments;
  int64_t prefetch;
  bool staged = false;
  int64_t splits = 1;

  int64_t across(size_t axis) const { return subgroups[axis] * fragments[axis]; }
  int64_t threads() const { return product(subgroups) * kFragmentThreads; }
  /// A thread's vectors of each operand in a step.
  double rowLoads() const { return 2.0 * fragments[M] / (staged ? subgroups[N] : 1); }
  double columnLoads() const { return 2.0 * fragments[N]; }
};

/// A subgroup with up to this many fragments may be in any of these grids.
constexpr int64_t kSmallTile = 6;
constexpr Grid kGrids[] = {{1, 1, 4}, {1, 1, 8}, {1, 1, 16}, {1, 2, 2}, {1, 2, 4}, {2, 1, 2},
                           {2, 1, 4}, {2, 2, 1}, {2, 2, 2},  {1, 4, 1}, {1, 4, 2}, {4, 1, 1},
                           {4, 1, 2}, {4, 2, 1}, {2, 4, 1},  {8, 1, 1}, {1, 8, 1}};

/// Larger tiles nearly fill the registers, and their time then depends on how the driver orders
/// their instructions, which no model predicts. These were fast on an H100 and an H200.
constexpr Direct kLargeTiles[] = {{{4, 1, 1}, {2, 4, 1}, 1},       {{4, 1, 1}, {2, 4, 1}, 2},
                                  {{8, 1, 1}, {2, 4, 1}, 2},       {{2, 2, 1}, {2, 4, 1}, 1},
                                  {{2, 2, 1}, {4, 4, 1}, 1, true}, {{1, 4, 1}, {4, 4, 1}, 1, true},
                                  {{1, 4, 1}, {4, 2, 2}, 1, true}, {{1, 4, 1}, {4, 2, 2}, 2, true},
                                  {{1, 4, 1}, {4, 3, 2}, 1, true}, {{1, 4, 1}, {8, 2, 1}, 2, true},
                                  {{2, 4, 1}, {4, 3, 2}, 1, true}, {{1, 8, 1}, {4, 2, 2}, 2, true},
                                  {{1, 8, 1}, {6, 2, 2}, 2, true}, {{1, 8, 1}, {8, 1, 2}, 2, true},
                                  {{1, 8, 1}, {8, 2, 2}, 1, true}};

/// Estimates the instructions for each element of the result.
double countEpilogue(const Workload &work) {
  using enum graph::Function;
  double count = 8;
  for (graph::MapOp op : graph::GroupOp(work.group).getBody()->getOps<graph::MapOp>())
    count += llvm::is_contained({Erf, Sin, Cos, Pow}, op.getFunction())      ? 16
             : llvm::is_contained({Tanh, Exp, Div, Floor}, op.getFunction()) ? 3
                                                                             : 1;
  return count;
}

/// A contraction, and what its operands cost to load.
class Problem {
public:
  Problem(const Workload &work, const Target &target)
      : sizes(*work.contraction), units(countUnits(target)), epilogue(countEpilogue(work)),
        hasCodes(isQuantized(work)), hasWindow(product(sizes.k) > sizes.k.back()),
        steps(ceilDiv(product(sizes.k), kQuadSize * sizes.perVector())) {}

  /// A multiprocessor does the work of its workgroups one after the other. What a subgroup spends
  /// waiting, in the terms from "latency" on, overlaps with the waits of all that are resident.
  CostTerms termsOf(const Direct &each) const {
    int64_t groups = countGroups(each), iterations = countIterations(each);
    int64_t prefetch = std::min(each.prefetch, iterations);
    int64_t resident = countResident(each.threads(), std::min(countRegisters(each), kMaxRegisters));
    double turns = ceilDiv(groups, units), waits = ceilDiv(groups, units * resident);
    double own = iterations * each.fragments[K], all = turns * own * product(each.subgroups);
    double products = each.fragments[M] * each.fragments[N];
    double loads = each.rowLoads() + each.columnLoads();
    double isStaged = each.staged, isSplit = each.splits > 1, isAlone = turns == 1 || resident == 1;
    // Each of these takes several instructions to get into a fragment.
    double masks = hasWindow ? each.rowLoads() : 0, codes = hasCodes ? each.columnLoads() : 0;
    double bytes = sizes.packing > 1 ? 2 * (each.fragments[M] + each.fragments[N]) : 0;
    double operands =
        own * each.subgroups[K] * (each.across(M) + each.across(N) * (hasCodes ? 0.3 : 1));
    double outputs = turns * each.across(M) * each.across(N) * epilogue;
    // The instruction cache starts cold, and weights may have pushed the code out of L2 too.
    double loop = std::min(iterations, 2 * prefetch + iterations % prefetch) * each.fragments[K] *
                  (4 * (products + loads) + 8 * masks + 20 * codes + 12 * bytes);
    return {{"product", 1.7e-3, all * products},
            {"row", 1.92e-3, all * each.rowLoads()},
            {"shared", 2.97e-3, isStaged * all * each.fragments[M]},
            {"code", 3e-3, all * codes},
            {"byte", 3.35e-3, all * bytes},
            {"sum", 0.0132, each.subgroups[K] > 1 ? turns * product(each.subgroups) * products : 0},
            {"output", 1.8e-3, outputs},
            {"lone_output", 8e-4, isAlone * outputs},
            {"cache", 2.52e-3, operands * groups / units},
            {"loop_size", 4.5e-3, loop},
            {"epilogue_size", 6.71e-3, std::ceil(2 * products / each.subgroups[K]) * epilogue},
            {"combine", 2.51, isSplit},
            {"partial", 4.9e-4, isSplit * groups * each.across(M) * each.across(N)},
            {"latency", 0.095, waits * iterations / prefetch},
            {"barrier", 0.0231, isStaged * waits * iterations},
            {"own_load", 9.84e-3, waits * own * loads},
            {"own_mask", 4.91e-3, waits * own * masks},
            {"own_code", 5e-3, waits * own * codes},
            {"own_byte", 0.016, waits * own * bytes}};
  }

  /// Calls `visit` for each schedule that fits the registers, and that the problem can fill.
  void forEachSchedule(function_ref<void(const Direct &)> visit) const {
    // Splits pay only if the tiles are too few to fill the device, and each takes long.
    constexpr int64_t kLeastSteps = 16;
    auto mostSplits = [&](int64_t side) {
      bool areFew = sizes.batch * sizes.groups * sizes.m * sizes.n < units * side * side;
      return areFew ? std::clamp<int64_t>(steps / kLeastSteps, 1, kMaxSplits) : 1;
    };
    for (Direct each : kLargeTiles)
      for (; each.splits <= mostSplits(128); each.splits *= 2)
        if (fills(each) && (!hasCodes || each.fragments[K] > 1))
          visit(each);
    for (int64_t splits = 1; splits <= mostSplits(32); splits *= 2)
      for (const Grid &grid : kGrids)
        for (int64_t height : {1, 2, 3, 4})
          for (int64_t width = 1; width <= std::min<int64_t>(kSmallTile / height, 4); ++width)
            for (bool staged : {false, true})
              if (!staged || (grid[N] > 1 && height > 1))
                forEachPipeline({grid, {height, width, 1}, 1, staged, splits}, visit);
  }

private:
  /// Several steps in an iteration save barriers, and let codes come in wider loads.
  void forEachPipeline(Direct each, function_ref<void(const Direct &)> visit) const {
    int64_t deepest = hasCodes ? 4 : each.staged ? 2 : 1;
    for (int64_t &depth = each.fragments[K] = hasCodes ? 2 : 1; depth <= deepest && fills(each);
         depth *= 2) {
      // Threads that have no rows to stage would take a branch.
      if (each.staged && each.fragments[M] * depth % each.subgroups[N] != 0)
        continue;
      int64_t most = std::min<int64_t>(countIterations(each), 4);
      for (each.prefetch = most; each.prefetch > 0; --each.prefetch)
        if (countRegisters(each) >
            std::min(kMaxRegisters, kUnitRegisters / each.threads() + kSpare))
          most = each.prefetch - 1;
        // A single step in flight is slow with weights that come from memory.
        else if (each.prefetch > 1 || (each.staged && depth > 1) || most == 1)
          visit(each);
    }
  }

  bool fills(const Direct &each) const {
    return each.across(M) < 2 * ceilDiv(sizes.m, kFragmentSide) &&
           each.across(N) < 2 * ceilDiv(sizes.n, kFragmentSide) &&
           each.across(K) * each.splits <= steps;
  }
  int64_t countGroups(const Direct &each) const {
    return sizes.batch * sizes.groups * ceilDiv(sizes.m, each.across(M) * kFragmentSide) *
           ceilDiv(sizes.n, each.across(N) * kFragmentSide) * each.splits;
  }
  int64_t countIterations(const Direct &each) const {
    return ceilDiv(steps, each.across(K) * each.splits);
  }
  /// The driver takes about 15% more than the sums and the pending loads need.
  int64_t countRegisters(const Direct &each) const {
    double pending = (4 * each.rowLoads() + (hasCodes ? 2 : 4) * each.columnLoads()) *
                     each.fragments[K] * std::min(each.prefetch, countIterations(each));
    return std::llround(52 + 1.15 * (8 * each.fragments[M] * each.fragments[N] + pending));
  }

  const Contraction &sizes;
  int64_t units;
  double epilogue;
  bool hasCodes, hasWindow;
  /// The steps of 64 bytes along K.
  int64_t steps;
};

/// Whether both operands have whole vectors along K. A weight that has no layout yet will get one.
bool hasVectorsAlongK(const Workload &work) {
  Value right = graph::outerConstant(work.operand(1));
  bool isFree = right && !Layout::isAssigned(right);
  return work.reduction.back() % work.contraction->perVector() == 0 && work.isAlongK(M) &&
         (isFree || work.isAlongK(N));
}

} // namespace

CostTerms costTermsOf(DirectMatricesAttr schedule, const Workload &work, const Target &target) {
  Direct each{{}, {}, schedule.getPrefetch(), schedule.getStaged(), schedule.getSplits()};
  llvm::copy(schedule.getSubgroups().asArrayRef(), each.subgroups.begin());
  llvm::copy(schedule.getFragments().asArrayRef(), each.fragments.begin());
  return Problem(work, target).termsOf(each);
}

SmallVector<DirectMatricesAttr> listDirectMatrices(const Workload &work,
                                                   const CompileOptions &options, size_t most) {
  if (!knowsFragmentLayout(options.target) || !work.contraction || !hasVectorsAlongK(work))
    return {};
  mlir::Builder b(work.context);
  auto toAttr = [&](const Direct &each) {
    return DirectMatricesAttr::get(work.context, b.getDenseI64ArrayAttr(each.subgroups),
                                   b.getDenseI64ArrayAttr(each.fragments), each.prefetch,
                                   each.staged, each.splits);
  };
  // If the smallest schedule does not apply, none does.
  if (!applies(toAttr({{1, 1, 1}, {1, 1, 1}, 1}), work, options))
    return {};

  Problem problem(work, options.target);
  SmallVector<std::pair<double, Direct>> all;
  problem.forEachSchedule(
      [&](const Direct &each) { all.emplace_back(totalOf(problem.termsOf(each)), each); });
  llvm::stable_sort(all, llvm::less_first());
  SmallVector<DirectMatricesAttr> found;
  for (const Direct &each : llvm::make_second_range(all))
    if (found.size() < most && applies(toAttr(each), work, options))
      found.push_back(toAttr(each));
  return found;
}

} // namespace pumice::schedule
