#include "Policies.h"
#include "pumice/Target/Target.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;

/// Where the driver does not tell: a mid-range card.
constexpr int64_t kDefaultComputeUnits = 32;

double estimate(MatricesAttr schedule, const Product &problem, const Target &target) {
  int64_t units = target.computeUnits > 0 ? target.computeUnits : kDefaultComputeUnits;
  int64_t m = schedule.getTile(M), n = schedule.getTile(N), k = schedule.getTile(K);
  int64_t groups = problem.batches * ceilDiv(problem.rows, m) * ceilDiv(problem.columns, n);
  int64_t steps = ceilDiv(product(problem.depth), k), turns = ceilDiv(groups, units);
  return 0.4 * steps +
         turns * (steps * (m + n) * k * 2e-5 + m * n * schedule.getSubgroups()[K] * 1e-4);
}

MatricesAttr bestMatrices(const Workload &work, const CompileOptions &options) {
  MatricesAttr best;
  auto cost = [&](MatricesAttr schedule) {
    return estimate(schedule, *work.product, options.target);
  };
  for (const Shape &subgroups : {Shape{2, 2, 1}, {2, 2, 2}, {4, 2, 1}, {1, 2, 4}, {1, 1, 8}})
    for (auto [m, n] : {std::pair(1, 1), {1, 2}, {2, 2}})
      for (int64_t k : {1, 2, 4, 8})
        if (MatricesAttr candidate = matricesFor(work, options, subgroups, {m, n, k}))
          if (!best || cost(candidate) < cost(best))
            best = candidate;
  return best;
}

} // namespace

Attribute desktopPolicy(const Workload &work, const CompileOptions &options) {
  if (Attribute schedule = bestMatrices(work, options))
    return schedule;
  Attribute portable = portablePolicy(work, options);
  auto rows = dyn_cast<RowsAttr>(portable);
  int64_t subgroupSize = options.target.subgroupSize;
  if (!rows || subgroupSize == 0 || rows.getTeam() < subgroupSize)
    return portable;
  // One subgroup needs no barrier, so a team only outgrows it for a long row.
  int64_t team = work.rowLength() <= 8 * subgroupSize ? subgroupSize : rows.getTeam();
  auto teams = RowsAttr::get(rows.getContext(), rows.getThreads(), team, subgroupSize);
  return applies(teams, work, options) ? teams : portable;
}

} // namespace pumice::schedule
