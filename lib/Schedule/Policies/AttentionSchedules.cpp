#include "AttentionSchedules.h"

#include "Policies.h"

namespace pumice::schedule {
namespace {

using graph::Attention;
using enum AttentionMatricesAttr::Axis;

/// The smallest workgroup that keeps a wave of any device full.
constexpr int64_t kMinThreads = 64;
/// Beyond these, a thread's texels and a subgroup's fragments spill on any GPU.
constexpr int64_t kMaxTexels = 48, kMaxFragments = 8;
/// Of a workgroup, as the tuner tries them.
constexpr int64_t kMaxSubgroups = 16, kMaxThreads = 1024;

/// The sizes to choose for.
struct Problem {
  explicit Problem(const Workload &work) : attention(*work.attention) {
    Shape scores = typicalSizes(extentsOf(attention.scores), work.context);
    scores.pop_back();
    queries = scores.back();
    rows = product(scores);
  }

  const Attention &attention;
  /// Those of one head, and those of all.
  int64_t queries, rows;
};

AttentionTeamsAttr teamsOf(const Workload &work, int64_t slices, int64_t parts, int64_t rows,
                           int64_t keys = kComponents) {
  return AttentionTeamsAttr::get(work.context, std::max(slices * parts, kMinThreads), slices, parts,
                                 rows, keys);
}

/// A slice of eight features is one load of 16 bytes.
int64_t slicesFor(const Attention &attention) {
  int64_t features = std::max(attention.depth(), attention.width());
  return powerAbove(ceilDiv(features, kHalvesPerVector));
}

SmallVector<AttentionTeamsAttr> allTeams(const Workload &work) {
  const Attention &attention = *work.attention;
  int64_t features = std::max(attention.depth(), attention.width());
  int64_t keys = attention.keys().bound();
  int64_t rows = shapeOf(attention.scores)[teamAxisOf(attention)], usual = slicesFor(attention);
  SmallVector<AttentionTeamsAttr> all;
  for (int64_t slices = std::max<int64_t>(usual / 4, 1); slices <= usual * 2; slices *= 2)
    for (int64_t own : {4, 8})
      for (int64_t parts = 1; parts * own < keys * 2 && slices * parts <= kMaxThreads; parts *= 2)
        for (int64_t height : {1, 2, 4})
          if (height < rows * 2 &&
              ceilDiv(features, slices * kComponents) * 2 * (height + own) <= kMaxTexels)
            all.push_back(teamsOf(work, slices, parts, height, own));
  return all;
}

SmallVector<AttentionMatricesAttr> allMatrices(const Workload &work,
                                               const CompileOptions &options) {
  const Attention &attention = *work.attention;
  SmallVector<AttentionMatricesAttr> all;
  std::optional<Shape> shape = matrixShape(options.target);
  if (!shape || options.target.subgroupSize == 0)
    return all;
  int64_t rows = ceilDiv(attention.queries().bound(), (*shape)[Queries]);
  int64_t columns = ceilDiv(attention.keys().bound(), (*shape)[Keys]);
  int64_t features = ceilDiv(attention.width(), (*shape)[Keys]);
  mlir::Builder b(work.context);
  auto add = [&](const Shape &subgroups, const Shape &fragments) {
    auto schedule = AttentionMatricesAttr::get(
        work.context, b.getDenseI64ArrayAttr(*shape), b.getDenseI64ArrayAttr(subgroups),
        b.getDenseI64ArrayAttr(fragments), options.target.subgroupSize);
    int64_t widest = std::max(fragments[Keys], ceilDiv(features, subgroups[Keys]));
    if (product(subgroups) <= kMaxSubgroups && fragments[Queries] * widest <= kMaxFragments &&
        subgroups[Queries] * fragments[Queries] < rows * 2 &&
        subgroups[Keys] * fragments[Keys] < columns * 2 && applies(schedule, work, options))
      all.push_back(schedule);
  };
  for (int64_t across : {1, 2, 4, 8}) {
    // Besides powers of two, the grids that take all the keys in one step or in two.
    std::set<int64_t> grids = {1, 2, 4, 8, ceilDiv(columns, across), ceilDiv(columns, across * 2)};
    for (int64_t grid : grids)
      for (int64_t tall : {1, 2, 4, 8})
        for (int64_t down : {1, 2})
          add({tall, grid}, {down, across});
  }
  return all;
}

/// Subgroups and then fragments, each along the queries and the keys. These were the fastest, or
/// within 5% of it, for BERT, ViT, Whisper and a causal prompt on an H200.
Shape bestGrids(const Problem &problem, int64_t fragmentRows, int64_t units) {
  auto leavesUnitsIdle = [&](int64_t fragments) {
    return problem.rows / problem.queries * ceilDiv(problem.queries, fragments * fragmentRows) <=
           units;
  };
  // A unit with one workgroup waits for each step, so steps are long.
  if (leavesUnitsIdle(1))
    return {1, 4, 1, 2};
  if (problem.attention.width() > 64)
    return {2, 2, 2, 2};
  // Behind a causal mask, everything waits for the tiles of the last queries.
  if (graph::CausalBound::of(problem.attention))
    return {2, 2, 1, 2};
  return leavesUnitsIdle(2) ? Shape{2, 2, 1, 4} : Shape{4, 1, 1, 2};
}

/// In doublings.
double distance(AttentionMatricesAttr schedule, const Shape &grids) {
  double sum = 0;
  for (auto [own, wanted] :
       llvm::zip_equal(llvm::concat<const int64_t>(schedule.getSubgroups().asArrayRef(),
                                                   schedule.getFragments().asArrayRef()),
                       grids))
    sum += std::abs(std::log2(static_cast<double>(own) / static_cast<double>(wanted)));
  return sum;
}

} // namespace

Attribute fallbackAttention(const Workload &work) { return teamsOf(work, 1, 1, 1); }

Attribute teamAttention(const Workload &work, const CompileOptions &options, int64_t maxTeam,
                        int64_t busyThreads, int64_t maxRows) {
  Problem problem(work);
  const Attention &attention = problem.attention;
  int64_t slices = slicesFor(attention), keys = attention.keys().bound();
  int64_t rows = std::min(maxRows, powerAbove(problem.queries));
  while (rows > 1 && problem.rows / rows * kMinThreads < busyThreads)
    rows /= 2;
  auto wantsMore = [&](int64_t parts) {
    return parts * kComponents < keys && slices * parts < maxTeam &&
           (slices * parts < kMinThreads || problem.rows / rows * slices * parts < busyThreads) &&
           applies(teamsOf(work, slices, parts * 2, rows), work, options);
  };
  int64_t parts = 1;
  while (wantsMore(parts))
    parts *= 2;
  return teamsOf(work, slices, parts, rows);
}

Attribute desktopAttention(const Workload &work, const CompileOptions &options) {
  int64_t units = countUnits(options.target);
  Problem problem(work);
  SmallVector<AttentionMatricesAttr> all = allMatrices(work, options);
  // A few queries fill no fragment, and have more workgroups as teams. On an H200, a team of 1024
  // takes a fifth longer than one of 256 for 513 keys, and only a tenth less for 2048.
  int64_t queries = problem.attention.queries().bound();
  if (all.empty() || queries <= 4 || (queries <= 8 && problem.rows <= 2 * units))
    return teamAttention(work, options, /*maxTeam=*/256, /*busyThreads=*/units * 256,
                         /*maxRows=*/4);
  Shape grids = bestGrids(problem, all.front().getShape()[Queries], units);
  return *std::ranges::min_element(
      all, {}, [&](AttentionMatricesAttr each) { return distance(each, grids); });
}

SmallVector<Attribute> attentionCandidates(const Workload &work, const CompileOptions &options) {
  SmallVector<Attribute> all;
  llvm::append_range(all, allTeams(work));
  llvm::append_range(all, allMatrices(work, options));
  return all;
}

} // namespace pumice::schedule
