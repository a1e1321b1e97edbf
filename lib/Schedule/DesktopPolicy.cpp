#include "Policies.h"
#include "pumice/Target/Target.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;

/// Where the driver does not tell: a mid-range card.
constexpr int64_t kDefaultComputeUnits = 32;

/// Microseconds on top of the dispatch itself. The factors are a least-squares fit to the products
/// of ResNet-50, MobileNetV2 and MiniLM under 36 schedules on an H200; its choices there take 3%
/// longer than the best ones.
double estimate(MatricesAttr schedule, const Product &problem, const Target &target) {
  int64_t units = target.computeUnits > 0 ? target.computeUnits : kDefaultComputeUnits;
  int64_t m = schedule.getTile(M), n = schedule.getTile(N), k = schedule.getTile(K);
  int64_t groups = problem.batches * ceilDiv(problem.rows, m) * ceilDiv(problem.columns, n);
  int64_t steps = ceilDiv(product(problem.depth), k);
  int64_t operands = steps * (m + n) * k, sums = m * n * schedule.getSubgroups()[K];
  // Workgroups on one unit wait for memory side by side, but take turns at moving data.
  double waiting = 0.16 * steps + 2.1e-3 * operands / schedule.getThreads();
  return waiting + ceilDiv(groups, units) * (3.4e-5 * operands + 2e-4 * sums);
}

MatricesAttr bestMatrices(const Workload &work, const CompileOptions &options) {
  struct Arrangement {
    Shape subgroups;
    int64_t rows, columns;
  };
  const Arrangement arrangements[] = {{{1, 1, 8}, 1, 1}, {{1, 2, 4}, 1, 1}, {{2, 2, 4}, 1, 1},
                                      {{2, 2, 2}, 1, 1}, {{2, 2, 2}, 2, 1}, {{2, 2, 1}, 1, 1},
                                      {{2, 2, 1}, 2, 1}, {{2, 2, 1}, 2, 2}, {{2, 4, 1}, 1, 1},
                                      {{4, 2, 1}, 1, 1}, {{4, 2, 1}, 1, 2}, {{4, 2, 1}, 2, 2}};
  auto cost = [&](MatricesAttr schedule) {
    return estimate(schedule, *work.product, options.target);
  };
  MatricesAttr best;
  for (const auto &[subgroups, rows, columns] : arrangements) {
    for (int64_t depth : {1, 2, 4, 8}) {
      MatricesAttr candidate = matricesFor(work, options, subgroups, {rows, columns, depth});
      if (candidate && (!best || cost(candidate) < cost(best)))
        best = candidate;
    }
  }
  return best;
}

Attribute choose(const Workload &work, const CompileOptions &options) {
  if (Attribute schedule = bestMatrices(work, options))
    return schedule;
  Attribute plain = desktopTiles(work, options);
  auto rows = dyn_cast<RowsAttr>(plain);
  int64_t subgroupSize = options.target.subgroupSize;
  if (!rows || subgroupSize == 0 || rows.getTeam() < subgroupSize)
    return plain;
  // One subgroup needs no barrier, so a team only outgrows it for a long row.
  int64_t team = work.rowLength() <= 8 * subgroupSize ? subgroupSize : rows.getTeam();
  auto teams = RowsAttr::get(rows.getContext(), rows.getThreads(), team, subgroupSize);
  return applies(teams, work, options) ? teams : plain;
}

} // namespace

// Desktop GPUs cache buffers as well as images.
const Policy kDesktopPolicy = {.choose = choose};

} // namespace pumice::schedule
