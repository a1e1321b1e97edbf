#include "Policies.h"
#include "pumice/Target/Target.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;

/// Where the driver does not tell: a mid-range card.
constexpr int64_t kDefaultComputeUnits = 32;
/// With fewer rows, a matrix would be mostly padding.
constexpr int64_t kMinRows = 4;

/// The largest shape with f16 operands and f32 sums.
std::optional<Shape> matrixShape(const Target &target) {
  std::optional<Shape> best;
  for (const auto &offered : target.matrixShapes) {
    Shape shape = {offered->m, offered->n, offered->k};
    if (offered->operand == schema::DataType::F16 &&
        offered->accumulator == schema::DataType::F32 &&
        llvm::all_of(shape, [](int64_t extent) { return extent % 8 == 0; }) &&
        (!best || product(shape) > product(*best)))
      best = shape;
  }
  return best;
}

double estimate(MatricesAttr schedule, const Product &problem, const Target &target) {
  int64_t units = target.computeUnits > 0 ? target.computeUnits : kDefaultComputeUnits;
  int64_t m = schedule.getTile(M), n = schedule.getTile(N), k = schedule.getTile(K);
  int64_t groups = problem.batches * ceilDiv(problem.rows, m) * ceilDiv(problem.columns, n);
  int64_t steps = ceilDiv(product(problem.depth), k), turns = ceilDiv(groups, units);
  return 0.4 * steps +
         turns * (steps * (m + n) * k * 2e-5 + m * n * schedule.getSubgroups()[K] * 1e-4);
}

Attribute matrices(const Workload &work, const CompileOptions &options) {
  const Target &target = options.target;
  std::optional<Shape> shape = matrixShape(target);
  if (!shape || !work.product || work.product->rows < kMinRows || target.subgroupSize == 0)
    return {};
  mlir::Builder b(work.anchor.getContext());
  MatricesAttr best;
  for (Shape subgroups : {Shape{2, 2, 1}, {2, 2, 2}, {4, 2, 1}, {1, 2, 4}, {1, 1, 8}})
    for (auto [m, n] : {std::pair(1, 1), {1, 2}, {2, 2}})
      for (int64_t k : {1, 2, 4, 8}) {
        auto candidate = MatricesAttr::get(b.getContext(), b.getDenseI64ArrayAttr(*shape),
                                           b.getDenseI64ArrayAttr(subgroups),
                                           b.getDenseI64ArrayAttr({m, n, k}), target.subgroupSize);
        if (applies(candidate, work, options) &&
            (!best ||
             estimate(candidate, *work.product, target) < estimate(best, *work.product, target)))
          best = candidate;
      }
  return best;
}

} // namespace

Attribute desktopPolicy(const Workload &work, const CompileOptions &options) {
  if (Attribute schedule = matrices(work, options))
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
