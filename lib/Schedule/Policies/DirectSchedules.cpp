// Chooses among the schedules of the kind `direct_matrices`, by a cost model.

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;
using Grid = std::array<int64_t, 3>;

/// A thread has 255 registers, and the driver uses some more than the estimate.
constexpr int64_t kMaxRegisters = 216, kHiddenRegisters = 24, kUnitRegisters = 65536;

/// The grids of subgroups that were the fastest for some layer on an H200.
constexpr Grid kGrids[] = {{1, 1, 4}, {1, 1, 8}, {1, 1, 16}, {1, 2, 2}, {1, 2, 4}, {2, 1, 2},
                           {2, 1, 4}, {2, 2, 1}, {2, 2, 2},  {1, 4, 1}, {1, 4, 2}, {4, 1, 1},
                           {4, 1, 2}, {4, 2, 1}, {2, 4, 1},  {8, 1, 1}, {1, 8, 1}};

/// The parameters of a DirectMatricesAttr. Hundreds are compared for each group, which is too many
/// to make attributes of.
struct Direct {
  Grid subgroups, fragments;
  int64_t prefetch;
  bool staged;
  int64_t splits;

  int64_t across(size_t axis) const { return subgroups[axis] * fragments[axis]; }
  int64_t threads() const { return product(subgroups) * kFragmentThreads; }
  /// A thread's vectors of each operand in a step.
  double rowLoads() const { return 2.0 * fragments[M] / (staged ? subgroups[N] : 1); }
  double columnLoads() const { return 2.0 * fragments[N]; }
};

/// A contraction, and what its operands cost to load.
class Problem {
public:
  Problem(const Workload &work, const Target &target)
      : sizes(*work.contraction), units(countUnits(target)), hasCodes(isQuantized(work)),
        hasWindow(product(sizes.k) > sizes.k.back()),
        steps(ceilDiv(product(sizes.k),
                      kQuadSize * (sizes.packing > 1 ? kComponents : kHalvesPerVector))) {}

  /// A multiprocessor does the work of its workgroups one after the other. What a subgroup spends
  /// waiting, in the terms from "latency" on, overlaps with the waits of all that are resident.
  CostTerms termsOf(const Direct &each) const {
    int64_t groups = countGroups(each), iterations = countIterations(each);
    int64_t registers = countRegisters(each), prefetch = std::min(each.prefetch, iterations);
    double turns = ceilDiv(groups, units);
    double waits = ceilDiv(groups, units * countResident(each.threads(), registers + kHiddenRegisters));
    double own = iterations * each.fragments[K], all = turns * own * product(each.subgroups);
    double products = each.fragments[M] * each.fragments[N];
    double loads = each.rowLoads() + each.columnLoads(), isStaged = each.staged, isSplit = each.splits > 1;
    double masks = hasWindow ? each.rowLoads() : 0, codes = hasCodes ? each.columnLoads() : 0;
    double operands = own * each.subgroups[K] * (each.across(M) + each.across(N) * (hasCodes ? 0.3 : 1));
    // A kernel starts with a cold instruction cache.
    double instructions = std::min(iterations, 2 * prefetch + iterations % prefetch) *
                          each.fragments[K] * (4 * (products + loads) + 8 * masks + 28 * codes);
    return {{"product", 2.66e-3, all * products},
            {"row", 1.86e-3, all * each.rowLoads()},
            {"shared", 1.98e-3, isStaged * all * each.fragments[M]},
            {"code", 4.13e-3, all * codes},
            {"spill", 4.85e-5, all * std::max<int64_t>(registers - 190, 0)},
            {"output", 7.65e-3, turns * each.across(M) * each.across(N)},
            {"cache", 2.98e-3, operands * groups / units},
            {"instruction", 1.52e-3, instructions},
            {"combine", 2.42, isSplit},
            {"partial", 6.32e-4, isSplit * groups * each.across(M) * each.across(N)},
            {"latency", 0.108, waits * iterations / prefetch},
            {"barrier", 0.0247, isStaged * waits * iterations},
            {"own_load", 5.63e-3, waits * own * loads},
            {"own_mask", 5.36e-3, waits * own * masks},
            {"own_code", 0.0111, waits * own * codes},
            {"own_output", 0.0605, waits * std::ceil(2 * products / each.subgroups[K])}};
  }

  /// Calls `visit` for each schedule that fits the registers, and that the problem can fill.
  void forEachSchedule(function_ref<void(const Direct &)> visit) const {
    // Splits pay only if even small tiles are too few to fill the device, and each takes long.
    constexpr int64_t kSmallTile = 32 * 32, kLeastSteps = 16;
    bool hasFewTiles = sizes.batch * sizes.groups * sizes.m * sizes.n < units * kSmallTile;
    int64_t most = hasFewTiles ? std::clamp<int64_t>(steps / kLeastSteps, 1, kMaxSplits) : 1;
    for (int64_t splits = 1; splits <= most; splits *= 2)
      for (const Grid &grid : kGrids)
        for (int64_t height : {1, 2, 3, 4, 6, 8})
          for (int64_t width : {1, 2, 3, 4})
            if (grid[M] * height < 2 * ceilDiv(sizes.m, kFragmentSide) &&
                grid[N] * width < 2 * ceilDiv(sizes.n, kFragmentSide) && grid[K] * splits <= steps)
              for (bool staged : {false, true})
                if (staged ? grid[N] > 1 && height > 1 : height <= 4)
                  forEachPipeline({grid, {height, width, 1}, 1, staged, splits}, visit);
  }

private:
  /// Several steps in an iteration save barriers, and let codes come in wider loads.
  void forEachPipeline(Direct each, function_ref<void(const Direct &)> visit) const {
    int64_t deepest = hasCodes ? 4 : each.staged ? 2 : 1;
    for (int64_t &depth = each.fragments[K] = hasCodes ? 2 : 1;
         depth <= deepest && each.across(K) * each.splits <= steps; depth *= 2)
      for (each.prefetch = 1; each.prefetch <= std::min<int64_t>(countIterations(each), 4);
           ++each.prefetch)
        if (countRegisters(each) <=
            std::min(kMaxRegisters, kUnitRegisters / each.threads() - kHiddenRegisters))
          visit(each);
  }

  int64_t countGroups(const Direct &each) const {
    return sizes.batch * sizes.groups * ceilDiv(sizes.m, each.across(M) * kFragmentSide) *
           ceilDiv(sizes.n, each.across(N) * kFragmentSide) * each.splits;
  }
  int64_t countIterations(const Direct &each) const {
    return ceilDiv(steps, each.across(K) * each.splits);
  }
  int64_t countRegisters(const Direct &each) const {
    double pending = 4 * each.rowLoads() + (hasCodes ? 2 : 4) * each.columnLoads();
    return 32 + 8 * each.fragments[M] * each.fragments[N] +
           std::llround(pending * each.fragments[K] * std::min(each.prefetch, countIterations(each)));
  }

  const Contraction &sizes;
  int64_t units;
  bool hasCodes, hasWindow;
  /// The steps of 64 bytes along K.
  int64_t steps;
};

/// Whether both operands have whole vectors along K. A weight that has no layout yet will get one.
bool hasVectorsAlongK(const Workload &work) {
  Value right = graph::outerValue(work.operand(1));
  bool isFree = right && right.getDefiningOp<graph::WeightOp>() && !Layout::isAssigned(right);
  return work.reduction.back() % (work.contraction->packing > 1 ? kComponents : kHalvesPerVector) == 0 &&
         work.isAlongK(M) && (isFree || work.isAlongK(N));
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
  if (!applies(toAttr({{1, 1, 1}, {1, 1, 1}, 1, false, 1}), work, options))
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
