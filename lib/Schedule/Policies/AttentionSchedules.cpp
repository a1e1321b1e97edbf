// Schedules for fused attention: teams of threads, register tiles, or cooperative matrices.

#include "PhoneCosts.h"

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

/// Doubles the splits until each multiprocessor has two workgroups, or each split has one block of
/// a typical run's keys.
int64_t countSplits(const Problem &problem, int64_t workgroups, int64_t blockSize, int64_t units) {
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
  size_t axis = teamAxisOf(problem.attention);
  int64_t rows = std::min<int64_t>(4, shapeOf(problem.attention.scores)[axis]);
  while (rows > 1 && !sharesKeys(problem.attention, axis, rows))
    --rows;
  int64_t splits = countSplits(problem, ceilDiv(problem.rows, rows), parts * kComponents,
                               countUnits(options.target));
  for (; splits > 1 && parts > 0; parts /= 2)
    if (auto teams = attentionTeams(work, slices, parts, rows, kComponents, splits);
        applies(teams, work, options))
      return teams;
  return {};
}

double countCycles(AttentionTilesAttr tiles, const Problem &problem, const Phone &phone) {
  // These are the issue slots of a row's softmax for four scores, and of the keys' coordinates in a
  // step over the values. A step waits once or twice, and a block waits at two barriers.
  constexpr double kSoftmaxSlots = 50, kKeySlots = 12, kWaitCycles = 200;
  const Attention &attention = problem.attention;
  int64_t columns = tiles.getColumns(), blockSize = columns * kComponents;
  double rows = real(tiles.getRows()), vec4s = real(ceilDiv(attention.valueSize(), blockSize));
  double blocks = real(ceilDiv(problem.keys, blockSize));
  double keySteps = blocks * real(ceilDiv(attention.keySize(), kComponents));
  double valueSteps = real(ceilDiv(problem.keys, kComponents));
  ThreadCost cost{.fetches = keySteps * (rows + kComponents) + valueSteps * vec4s * kComponents,
                  .waits = (keySteps + valueSteps + 2 * blocks) * kWaitCycles};
  cost.slots = (keySteps + valueSteps * vec4s) * rows * kComponents * kComponents +
               cost.fetches * kReadSlots + keySteps * kLoopSlots +
               valueSteps * (kLoopSlots + kKeySlots + rows) +
               (blocks + 1) * rows * (kSoftmaxSlots + real(columns) + vec4s * kComponents) +
               kStartSlots + rows * vec4s * kEpilogueSlots;
  int64_t height = tiles.getThreads() / columns * tiles.getRows();
  return cost.countCycles(real(problem.rows / problem.queries * ceilDiv(problem.queries, height)),
                          phone);
}

} // namespace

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

AttentionTilesAttr tiledAttention(const Workload &work, const Phone &phone, int64_t mostVec4s) {
  Problem problem(work);
  SmallVector<AttentionTilesAttr> candidates;
  for (int64_t columns : llvm::seq_inclusive<int64_t>(2, phone.threads))
    for (int64_t rows : llvm::seq_inclusive<int64_t>(1, kComponents)) {
      int64_t vec4s = ceilDiv(problem.attention.valueSize(), columns * kComponents);
      // A row holds its output, its scores and a query. A step loads four keys or four values.
      if (rows * (vec4s + 2) + kComponents * vec4s <= mostVec4s)
        candidates.push_back(AttentionTilesAttr::get(
            work.context, phone.threads / columns * columns, columns, rows));
    }
  return *std::ranges::min_element(
      candidates, {}, [&](AttentionTilesAttr each) { return countCycles(each, problem, phone); });
}

Attribute desktopAttention(const Workload &work, const CompileOptions &options) {
  int64_t units = countUnits(options.target);
  Problem problem(work);
  if (auto inRegisters = listAttentionSubgroups(work, options); !inRegisters.empty())
    return inRegisters.front();
  SmallVector<AttentionMatricesAttr> all = listAttentionMatrices(work, options);
  // A few queries fill no fragment, and teams give them more workgroups.
  if (all.empty() || problem.queries <= 4 || (problem.queries <= 8 && problem.rows <= 2 * units)) {
    // If each team has a multiprocessor to itself, 64 parts take a quarter less time for 513 keys
    // on an H200 than 16 do. With 128, merging them takes longer than they save.
    constexpr int64_t kTeam = 256, kMaxParts = 64;
    int64_t team =
        std::max(kTeam, problem.rows <= units ? usualSlices(problem.attention) * kMaxParts : 0);
    Attribute split = splitTeams(work, options, kTeam);
    return split ? split : teamAttention(work, options, team, units * team, /*maxRows=*/4);
  }
  Shape grids = bestGrids(problem, all.front().getShape()[Queries], units);
  return *std::ranges::min_element(
      all, {}, [&](AttentionMatricesAttr each) { return distance(each, grids); });
}

} // namespace pumice::schedule
