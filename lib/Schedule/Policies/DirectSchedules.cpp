// Chooses among the schedules of the kind `direct_matrices`, by a cost model.

#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;

constexpr int64_t kUnitRegisters = 65536, kThreadRegisters = 255;

/// The parameters of a DirectMatricesAttr. Hundreds are compared for each group, which is too many
/// to make attributes of.
struct Direct {
  std::array<int64_t, 3> subgroups, fragments;
  int64_t prefetch;
  bool staged;
  int64_t splits;

  int64_t across(size_t axis) const { return subgroups[axis] * fragments[axis]; }
  int64_t threads() const { return product(subgroups) * kFragmentThreads; }
};

/// A contraction, and how its operands are stored.
struct Problem {
  Problem(const Workload &work, const Target &target)
      : sizes(*work.contraction), units(countUnits(target)),
        hasCodes(isQuantized(work)),
        steps(ceilDiv(product(sizes.k),
                      kQuadSize * (sizes.packing > 1 ? kComponents : kHalvesPerVector))) {}

  int64_t countGroups(const Direct &each) const {
    return sizes.batch * sizes.groups * ceilDiv(sizes.m, each.across(M) * kFragmentSide) *
           ceilDiv(sizes.n, each.across(N) * kFragmentSide) * each.splits;
  }
  int64_t countIterations(const Direct &each) const {
    return ceilDiv(steps, each.across(K) * each.splits);
  }
  /// A thread's vectors of the left operand in each step.
  double countRowLoads(const Direct &each) const {
    return 2.0 * each.fragments[M] / (each.staged ? each.subgroups[N] : 1);
  }
  int64_t countRegisters(const Direct &each) const {
    double loads = 4 * countRowLoads(each) + (hasCodes ? 4 : 8) * each.fragments[N];
    return 32 + 8 * each.fragments[M] * each.fragments[N] +
           std::llround(loads * each.fragments[K] * std::min(each.prefetch, countIterations(each)));
  }

  CostTerms termsOf(const Direct &each) const {
    int64_t groups = countGroups(each), iterations = countIterations(each);
    int64_t together = countResident(each.threads(), countRegisters(each));
    double turns = ceilDiv(groups, units), waits = ceilDiv(groups, units * together);
    double own = iterations * each.fragments[K], all = turns * own * product(each.subgroups);
    double products = each.fragments[M] * each.fragments[N];
    return {
        {"distinct", 6e-3, turns * iterations * each.across(K) * (each.across(M) + each.across(N))},
        {"load", 1e-3, all * (countRowLoads(each) + 2 * each.fragments[N])},
        {"shared", 1e-3, each.staged ? all * each.fragments[M] : 0},
        {"product", 3e-3, all * products},
        {"sum", 1e-2, turns * product(each.subgroups) * products},
        {"start", 0.6, waits},
        {"latency", 0.2, waits * ceilDiv(iterations, each.prefetch)},
        {"barrier", 0.03, each.staged ? waits * iterations : 0},
        {"combine", 3, each.splits > 1 ? 1.0 : 0.0},
        {"partial", 1e-3, each.splits > 1 ? 1.0 * groups * each.across(M) * each.across(N) : 0}};
  }

  const Contraction &sizes;
  int64_t units;
  bool hasCodes;
  /// The steps of 64 bytes along K.
  int64_t steps;
};

/// Whether both operands have whole vectors along K. A weight that has no layout yet will get one.
bool hasVectorsAlongK(const Workload &work) {
  const Contraction &problem = *work.contraction;
  Value right = graph::outerValue(work.operand(1));
  bool isFree = right && right.getDefiningOp<graph::WeightOp>() && !Layout::isAssigned(right);
  return work.reduction.back() * problem.packing % kHalvesPerVector == 0 && work.isAlongK(M) &&
         (isFree || work.isAlongK(N));
}

/// Calls `visit` for each tile and pipeline that fits the registers, and that the problem can fill.
void forEachTile(const Problem &problem, int64_t splits, function_ref<void(const Direct &)> visit) {
  constexpr std::array<int64_t, 3> kGrids[] = {
      {1, 1, 4}, {1, 1, 8}, {1, 1, 16}, {1, 2, 2}, {1, 2, 4}, {2, 1, 2}, {2, 1, 4}, {2, 2, 1}, {2, 2, 2},
      {1, 4, 1}, {1, 4, 2}, {4, 1, 1}, {4, 1, 2}, {4, 2, 1}, {2, 4, 1}, {8, 1, 1}, {1, 8, 1}};
  int64_t rows = ceilDiv(problem.sizes.m, kFragmentSide),
          columns = ceilDiv(problem.sizes.n, kFragmentSide);
  auto addPipelines = [&](Direct each) {
    for (int64_t depth : {1, 2, 4})
      for (int64_t prefetch : {1, 2, 3, 4}) {
        each.fragments[K] = depth;
        each.prefetch = prefetch;
        // Several steps in an iteration save barriers, and let codes come in wider loads.
        bool isDeepEnough = problem.hasCodes ? depth > 1 : depth <= (each.staged ? 2 : 1);
        if (isDeepEnough && (depth == 1 || each.across(K) * splits <= problem.steps) &&
            prefetch <= problem.countIterations(each) &&
            problem.countRegisters(each) <=
                std::min(kThreadRegisters - 24, kUnitRegisters / each.threads()))
          visit(each);
      }
  };
  for (const auto &grid : kGrids)
    for (int64_t height : {1, 2, 3, 4, 6, 8})
      for (int64_t width : {1, 2, 3, 4})
        if (grid[M] * height < 2 * rows + (height == 1 && grid[M] == 1) && grid[N] * width < 2 * columns + (width == 1 && grid[N] == 1) &&
            grid[K] * splits <= problem.steps)
          for (bool staged : {false, true})
            if (staged ? grid[N] > 1 && height > 1 : height <= 4)
              addPipelines({grid, {height, width, 1}, 1, staged, splits});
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
  Problem problem(work, options.target);
  const Contraction &sizes = problem.sizes;
  // Splits pay only if even small tiles are too few to fill the device.
  bool hasFewTiles = sizes.batch * sizes.groups * sizes.m * sizes.n < problem.units * 32 * 32;
  SmallVector<std::pair<double, Direct>> all;
  for (int64_t splits = 1; splits <= (hasFewTiles ? kMaxSplits : 1); splits *= 2)
    if (splits == 1 || problem.steps >= 16 * splits)
      forEachTile(problem, splits,
                  [&](const Direct &each) { all.emplace_back(totalOf(problem.termsOf(each)), each); });
  llvm::stable_sort(all, llvm::less_first());

  mlir::Builder b(work.context);
  SmallVector<DirectMatricesAttr> found;
  for (const Direct &each : llvm::make_second_range(all)) {
    auto schedule = DirectMatricesAttr::get(work.context, b.getDenseI64ArrayAttr(each.subgroups),
                                            b.getDenseI64ArrayAttr(each.fragments), each.prefetch,
                                            each.staged, each.splits);
    if (applies(schedule, work, options))
      found.push_back(schedule);
    if (found.size() == most)
      break;
  }
  return found;
}

} // namespace pumice::schedule
