// Schedules for fused attention: teams of threads in registers, or cooperative matrices.

#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

using graph::Attention;
using enum AttentionMatricesAttr::Axis;

/// The smallest workgroup that keeps a wave of any device full.
constexpr int64_t kMinThreads = 64;
/// A subgroup with more accumulator fragments than this spills on any GPU.
constexpr int64_t kMaxFragments = 8;
/// The most subgroups in a workgroup.
constexpr int64_t kMaxSubgroups = 16;

/// The typical sizes of an attention, for which its schedule is chosen.
struct Problem {
  explicit Problem(const Workload &work) : attention(*work.attention) {
    Shape scores = typicalSizes(extentsOf(attention.scores), work.context);
    keys = scores.pop_back_val();
    queries = scores.back();
    rows = product(scores);
  }

  const Attention &attention;
  /// The queries of one head, and those of all heads and batches together.
  int64_t queries, rows, keys;
};

/// Returns the subgroups along the queries and the keys, followed by the fragments along each.
/// These were within 5% of the fastest for BERT, ViT, Whisper and a causal prompt on an H200.
Shape bestGrids(const Problem &problem, int64_t fragmentRows, int64_t units) {
  auto leavesUnitsIdle = [&](int64_t fragments) {
    return problem.rows / problem.queries * ceilDiv(problem.queries, fragments * fragmentRows) <=
           units;
  };
  // A multiprocessor with only one workgroup cannot hide an iteration's latency, so each iteration
  // takes many keys.
  if (leavesUnitsIdle(1))
    return {1, 4, 1, 2};
  if (problem.attention.valueSize() > 64)
    return {2, 2, leavesUnitsIdle(4) ? 1 : 2, 2};
  // With a causal mask the last queries see the most keys, and their workgroups finish last.
  if (graph::CausalBound::of(problem.attention))
    return {2, 2, 1, 2};
  return leavesUnitsIdle(2) ? Shape{2, 2, 1, 4} : Shape{4, 1, 1, 2};
}

/// How many doublings or halvings lead from the schedule's grids to the wanted ones.
double distance(AttentionMatricesAttr schedule, const Shape &grids) {
  double sum = 0;
  for (auto [own, wanted] :
       llvm::zip_equal(llvm::concat<const int64_t>(schedule.getSubgroups().asArrayRef(),
                                                   schedule.getFragments().asArrayRef()),
                       grids))
    sum += std::abs(std::log2(static_cast<double>(own) / static_cast<double>(wanted)));
  return sum;
}

/// Returns how many neighbouring rows of a team, up to `most`, read the same keys. Queries always
/// do, and heads do in grouped-query attention.
int64_t countSharingRows(const Attention &attention, int64_t most) {
  size_t axis = teamAxisOf(attention);
  Shape domain(shapeOf(attention.scores));
  domain.push_back(attention.keySize());
  graph::Access keys = graph::MatMulOp(attention.queryKey).define().accesses[1];
  for (int64_t rows = std::min(most, domain[axis]); rows > 1; --rows) {
    IndexSpace space(attention.scores.getContext(), domain);
    Coordinates point = axisVariables(space.getContext(), std::ssize(domain));
    Index team = space.addVariable({0, ceilDiv(domain[axis], rows) - 1});
    Index row = space.addVariable({0, rows - 1});
    point[axis] = team * rows + row;
    if (!dependsOn(space.simplify(graph::resolveAccess(keys, point, &space).coordinates), row))
      return rows;
  }
  return 1;
}

/// Doubles the splits until each multiprocessor has two workgroups, or each split has one block of
/// a typical run's keys. A short cache is not split, because the second dispatch would cost more.
int64_t countSplits(const Problem &problem, int64_t workgroups, int64_t blockSize, int64_t units) {
  constexpr int64_t kShortCache = 1024;
  int64_t splits = 1, past = problem.attention.keys().bound() - problem.attention.queries().bound();
  while (past >= kShortCache && splits < kMaxSplits && workgroups * splits <= units &&
         splits * blockSize < problem.keys)
    splits *= 2;
  return splits;
}

/// Chooses teams with split-KV, or returns null if a few queries leave no multiprocessor idle.
Attribute splitTeams(const Workload &work, const CompileOptions &options, int64_t threads) {
  Problem problem(work);
  int64_t slices = usualSlices(problem.attention), parts = threads / slices;
  int64_t rows = countSharingRows(problem.attention, 4);
  int64_t splits = countSplits(problem, ceilDiv(problem.rows, rows), parts * kComponents,
                               countUnits(options.target));
  for (; splits > 1 && parts > 0; parts /= 2)
    if (auto teams = attentionTeams(work, slices, parts, rows, kComponents, splits);
        applies(teams, work, options))
      return teams;
  return {};
}

AttentionSubgroupsAttr attentionSubgroups(const Workload &work, const CompileOptions &options,
                                          int64_t subgroups, const Shape &fragments,
                                          bool doubleBuffer, int64_t splits = 1) {
  std::optional<Shape> shape = matrixShape(options.target);
  if (!shape || options.target.subgroupSize == 0)
    return {};
  mlir::Builder b(work.context);
  auto schedule = AttentionSubgroupsAttr::get(work.context, b.getDenseI64ArrayAttr(*shape),
                                              subgroups, b.getDenseI64ArrayAttr(fragments),
                                              options.target.subgroupSize, doubleBuffer, splits);
  return applies(schedule, work, options) ? schedule : AttentionSubgroupsAttr();
}

/// Chooses the schedule that keeps scores in fragments, or returns null if the problem is too
/// small. On an H200, these were within 8% of the fastest from 512 to 4,096 tokens.
Attribute longAttention(const Workload &work, const CompileOptions &options) {
  Problem problem(work);
  int64_t rowsPerUnit = problem.rows / countUnits(options.target);
  if (problem.keys < 512 || rowsPerUnit < 64)
    return {};
  // Two rows of fragments share each load of a key, but leave no registers for masks or wide heads.
  bool isLight = problem.attention.valueSize() <= 64 && !graph::CausalBound::of(problem.attention);
  if (isLight && problem.keys >= 2048 && rowsPerUnit >= 192)
    if (Attribute tall = attentionSubgroups(work, options, 4, {2, 2}, /*doubleBuffer=*/false))
      return tall;
  for (int64_t subgroups = !isLight && rowsPerUnit >= 112 ? 8 : 4; subgroups >= 4; subgroups /= 2)
    for (bool doubleBuffer : {true, false})
      if (Attribute schedule = attentionSubgroups(work, options, subgroups, {1, 2}, doubleBuffer))
        return schedule;
  return {};
}

} // namespace

SmallVector<AttentionSubgroupsAttr> listAttentionSubgroups(const Workload &work,
                                                           const CompileOptions &options) {
  SmallVector<AttentionSubgroupsAttr> all;
  for (int64_t subgroups : {1, 2, 4, 8})
    for (const Shape &fragments : {Shape{1, 2}, Shape{1, 4}, Shape{2, 2}, Shape{2, 4}})
      for (bool doubleBuffer : {false, true})
        if (auto schedule = attentionSubgroups(work, options, subgroups, fragments, doubleBuffer);
            schedule && schedule.getQueries() * subgroups < 2 * work.attention->queries().bound() &&
            fragments[Queries] * work.attention->valueSize() <=
                kMaxFragments * 2 * schedule.getShape()[Keys])
          all.push_back(schedule);
  return all;
}

AttentionTeamsAttr attentionTeams(const Workload &work, int64_t slices, int64_t parts, int64_t rows,
                                  int64_t keys, int64_t splits) {
  return AttentionTeamsAttr::get(work.context, std::max(slices * parts, kMinThreads), slices, parts,
                                 rows, keys, splits);
}

int64_t usualSlices(const Attention &attention) {
  int64_t features = std::max(attention.keySize(), attention.valueSize());
  return powerAbove(ceilDiv(features, kHalvesPerVector));
}

SmallVector<AttentionMatricesAttr> listAttentionMatrices(const Workload &work,
                                                         const CompileOptions &options) {
  const Attention &attention = *work.attention;
  SmallVector<AttentionMatricesAttr> all;
  std::optional<Shape> shape = matrixShape(options.target);
  if (!shape || options.target.subgroupSize == 0)
    return all;
  int64_t rows = ceilDiv(attention.queries().bound(), (*shape)[Queries]);
  int64_t columns = ceilDiv(attention.keys().bound(), (*shape)[Keys]);
  int64_t features = ceilDiv(attention.valueSize(), (*shape)[Keys]);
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
    // Besides powers of two, list the grids that cover all the keys in one or two iterations.
    std::set<int64_t> grids = {1, 2, 4, 8, ceilDiv(columns, across), ceilDiv(columns, across * 2)};
    for (int64_t grid : grids)
      for (int64_t tall : {1, 2, 4, 8})
        for (int64_t down : {1, 2})
          add({tall, grid}, {down, across});
  }
  return all;
}

Attribute teamAttention(const Workload &work, const CompileOptions &options, int64_t maxTeam,
                        int64_t busyThreads, int64_t maxRows) {
  Problem problem(work);
  const Attention &attention = problem.attention;
  int64_t slices = usualSlices(attention), keys = attention.keys().bound();
  int64_t rows = std::min(maxRows, powerAbove(problem.queries));
  while (rows > 1 && problem.rows / rows * kMinThreads < busyThreads)
    rows /= 2;
  auto wantsMore = [&](int64_t parts) {
    return parts * kComponents < keys && slices * parts < maxTeam &&
           (slices * parts < kMinThreads || problem.rows / rows * slices * parts < busyThreads) &&
           applies(attentionTeams(work, slices, parts * 2, rows), work, options);
  };
  int64_t parts = 1;
  while (wantsMore(parts))
    parts *= 2;
  return attentionTeams(work, slices, parts, rows);
}

Attribute desktopAttention(const Workload &work, const CompileOptions &options) {
  int64_t units = countUnits(options.target);
  Problem problem(work);
  SmallVector<AttentionMatricesAttr> all = listAttentionMatrices(work, options);
  // A few queries fill no fragment, and teams give them more workgroups. On an H200, a team of 1024
  // takes a fifth longer than one of 256 for 513 keys, and only a tenth less for 2048.
  if (all.empty() || problem.queries <= 4 || (problem.queries <= 8 && problem.rows <= 2 * units)) {
    constexpr int64_t kTeam = 256;
    Attribute split = splitTeams(work, options, kTeam);
    return split ? split : teamAttention(work, options, kTeam, units * kTeam, /*maxRows=*/4);
  }
  if (Attribute schedule = longAttention(work, options))
    return schedule;
  Shape grids = bestGrids(problem, all.front().getShape()[Queries], units);
  return *std::ranges::min_element(
      all, {}, [&](AttentionMatricesAttr each) { return distance(each, grids); });
}

} // namespace pumice::schedule
