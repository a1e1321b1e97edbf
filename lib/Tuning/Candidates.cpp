// For each kind of schedule, this file has three things:
//
//  1. The values of its parameters, in the table below.
//  2. `isAllowed`, which holds a schedule against the table.
//  3. A function that lists its candidates. They form a grid over the table's values, without the
//     sizes that the group cannot fill, which would only repeat another candidate's kernel.

#include "Candidates.h"

#include "pumice/Schedule/Analysis/Separable.h"
#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::tuning {
namespace {

using namespace schedule;
using enum MatricesAttr::Axis;
using Candidates = SmallVector<Attribute>;

//===------------------------------------------------------------------------------------------===//
// The table of values
//===------------------------------------------------------------------------------------------===//

/// The values that one parameter may have. The attributes' verifiers ensure that each is positive.
struct Values {
  /// The tuner tries the powers of two from `least` to `most`.
  int64_t least, most;
  /// Policies also choose any number up to `anyUpTo`, and the `others`.
  int64_t anyUpTo = 0;
  std::array<int64_t, 3> others = {};

  bool has(int64_t value) const {
    return (llvm::isPowerOf2_64(value) && value >= least && value <= most) || value <= anyUpTo ||
           llvm::is_contained(others, value);
  }

  /// The values that the tuner tries, up to the first that is at least `enough`.
  Shape tried(int64_t enough = INT64_MAX) const {
    Shape values = {least};
    while (values.back() < std::min(enough, most))
      values.push_back(values.back() * 2);
    return values;
  }
};

// Generators accept more values than these, but drivers have crashed on kernels of unusual sizes,
// so a tuning file may ask only for the values that test_tuning_values.py runs. Users' files hold
// them: a value may be added, but none may be removed.

constexpr struct {
  Values threads{64, 256, 0, {8, 16, 32}};
  Values columns{2, 32, 16, {64, 128}};
  Values rows{1, 8, 8};
  Values texels{1, 4};
  /// 25 is a whole window of 5 x 5.
  Values unroll{4, 8, 8, {25}};
  Values split{1, 32};
} kTiles;

constexpr struct {
  Values threads{64, 1024}, team{1, 1024};
} kRows;

constexpr struct {
  Values threads{64, 1024}, team{1, 1024}, rows{1, 4, 4}, columns{4, 16}, unroll{1, 4};
} kVectors;

constexpr struct {
  /// Along M, N and K.
  std::array<Values, 3> subgroups{{{1, 4}, {1, 4}, {1, 8}}};
  std::array<Values, 3> fragments{{{1, 4, 4}, {1, 4, 4}, {1, 8, 4}}};
  Values prefetch{1, 4};
} kMatrices;

constexpr struct {
  std::array<Values, 3> subgroups{{{1, 8}, {1, 8}, {1, 16}}};
  std::array<Values, 3> fragments{{{1, 8, 4, {6}}, {1, 4, 4}, {1, 4}}};
  Values prefetch{1, 4, 4};
} kDirectMatrices;

constexpr struct {
  Values threads{64, 1024}, slices{1, 64}, parts{1, 512}, rows{1, 4, 4}, keys{4, 8};
} kAttentionTeams;

constexpr struct {
  Values threads{64, 256}, columns{4, 32}, rows{2, 8};
} kAttentionTiles;

constexpr struct {
  /// Along the queries and the keys.
  std::array<Values, 2> subgroups{{{1, 8}, {1, 8, 16}}}, fragments{{{1, 2}, {1, 8}}};
} kAttentionMatrices;

constexpr struct {
  std::array<Values, 2> subgroups{{{1, 16, 0, {6, 12}}, {1, 8, 4}}}, fragments{{{1, 2}, {1, 4}}};
} kAttentionSubgroups;

/// For every kind that has `splits`.
constexpr Values kSplits{1, kMaxSplits};

bool haveEach(ArrayRef<Values> allowed, ArrayRef<int64_t> list) {
  return std::ranges::equal(allowed, list, &Values::has);
}

bool isAllowed(TilesAttr tiles, const CompileOptions &options) {
  return kTiles.threads.has(tiles.getThreads()) && kTiles.columns.has(tiles.getColumns()) &&
         kTiles.rows.has(tiles.getRows()) && kTiles.texels.has(tiles.getTexels()) &&
         kTiles.unroll.has(tiles.getUnroll()) && kTiles.split.has(tiles.getSplit()) &&
         (!tiles.getHalfSums() || options.accumulate == Precision::FP16);
}

bool isAllowed(RowsAttr rows, const CompileOptions &) {
  return kRows.threads.has(rows.getThreads()) && kRows.team.has(rows.getTeam());
}

bool isAllowed(VectorsAttr vectors, const CompileOptions &) {
  return kVectors.threads.has(vectors.getThreads()) && kVectors.team.has(vectors.getTeam()) &&
         kVectors.rows.has(vectors.getRows()) && kVectors.columns.has(vectors.getColumns()) &&
         kVectors.unroll.has(vectors.getUnroll());
}

bool isAllowed(MatricesAttr matrices, const CompileOptions &) {
  return haveEach(kMatrices.subgroups, matrices.getSubgroups()) &&
         haveEach(kMatrices.fragments, matrices.getFragments()) &&
         kMatrices.prefetch.has(matrices.getPrefetch());
}

bool isAllowed(DirectMatricesAttr schedule, const CompileOptions &) {
  return haveEach(kDirectMatrices.subgroups, schedule.getSubgroups()) &&
         haveEach(kDirectMatrices.fragments, schedule.getFragments()) &&
         kDirectMatrices.prefetch.has(schedule.getPrefetch());
}

bool isAllowed(AttentionTeamsAttr teams, const CompileOptions &) {
  const auto &[threads, slices, parts, rows, keys] = kAttentionTeams;
  return threads.has(teams.getThreads()) && slices.has(teams.getSlices()) &&
         parts.has(teams.getParts()) && rows.has(teams.getRows()) && keys.has(teams.getKeys());
}

bool isAllowed(AttentionTilesAttr tiles, const CompileOptions &) {
  const auto &[threads, columns, rows] = kAttentionTiles;
  return threads.has(tiles.getThreads()) && columns.has(tiles.getColumns()) &&
         rows.has(tiles.getRows());
}

bool isAllowed(AttentionMatricesAttr matrices, const CompileOptions &) {
  return haveEach(kAttentionMatrices.subgroups, matrices.getSubgroups()) &&
         haveEach(kAttentionMatrices.fragments, matrices.getFragments());
}

bool isAllowed(AttentionSubgroupsAttr schedule, const CompileOptions &) {
  return haveEach(kAttentionSubgroups.subgroups, schedule.getSubgroups()) &&
         haveEach(kAttentionSubgroups.fragments, schedule.getFragments());
}

//===------------------------------------------------------------------------------------------===//
// Candidates
//===------------------------------------------------------------------------------------------===//

/// A thread with more texels than these in its tile, or in its part of an attention, spills on any
/// GPU.
constexpr int64_t kMaxTileTexels = 16, kMaxAttentionTexels = 48;
/// The grid's limits on a subgroup's accumulator fragments, and on a workgroup's subgroups. Larger
/// tiles pay only for large problems and in a few shapes, which `provenMatrices` adds.
constexpr int64_t kMaxFragments = 8, kMaxSubgroups = 16;
/// A limit on the matrix multiplications in the main loop, which is unrolled `prefetch` times.
constexpr int64_t kMaxLoopMultiplications = 64;
/// Schedules that the cost model ranks below this many are not worth a trial.
constexpr size_t kMaxDirectMatrices = 200;

/// Extends the grid along one parameter: adds a copy of each entry for each other value.
template <typename Value, typename List>
void vary(SmallVector<Tiles> &grid, Value Tiles::*parameter, const List &values) {
  const SmallVector<Tiles> before = grid;
  for (Value value : values) {
    if (value == before.front().*parameter)
      continue;
    for (Tiles copy : before) {
      copy.*parameter = value;
      grid.push_back(copy);
    }
  }
}

bool readsWeights(const Workload &work) {
  return llvm::any_of(work.definition.accesses, [](const graph::Access &access) {
    return !!graph::outerConstant(access.source);
  });
}

bool hasImages(const Workload &work, const CompileOptions &options) {
  Layout texel = Layout::packedAlong(kComponents, Float32Type::get(work.context), 0);
  return graph::place(texel, options).isImage();
}

void addTiles(Candidates &found, TilesAttr guess, const Workload &work,
              const CompileOptions &options) {
  SmallVector<Tiles> grid = {Tiles::of(guess)};
  int64_t across = work.vec4sAcross(), rows = lineLength(work, /*flat=*/false);
  // Large tiles pay by reusing their loads, which only an anchor does, and a contraction the most.
  int64_t mostRows = work.anchor ? kTiles.rows.most : 4;
  int64_t mostTexels = work.contraction ? kTiles.texels.most : 2;
  vary(grid, &Tiles::threads, kTiles.threads.tried());
  vary(grid, &Tiles::rows,
       kTiles.rows.tried(guess.getFlat() ? mostRows : std::min(rows, mostRows)));
  vary(grid, &Tiles::texels, kTiles.texels.tried(std::min(across, mostTexels)));
  if (work.anchor)
    vary(grid, &Tiles::columns, kTiles.columns.tried(std::min(across, guess.getColumns() * 2)));
  if (work.contraction) {
    vary(grid, &Tiles::unroll, kTiles.unroll.tried(work.reduction.back()));
    vary(grid, &Tiles::split, kTiles.split.tried(work.reduction.back() / (2 * kComponents)));
  }
  if (work.contraction && work.contraction->m > rows)
    vary(grid, &Tiles::flat, std::array{false, true});
  if (readsWeights(work) && hasImages(work, options))
    vary(grid, &Tiles::bufferWeights, std::array{false, true});
  for (const Tiles &tiles : grid)
    if (tiles.rows * tiles.texels <= kMaxTileTexels && tiles.threads % tiles.split == 0 &&
        (!work.anchor || tiles.columns * tiles.split <= tiles.threads))
      found.push_back(tiles.toAttr(work.context));
}

void addRows(Candidates &found, const Workload &work, const CompileOptions &options) {
  int64_t subgroupSize = options.target.subgroupSize;
  for (int64_t threads : kRows.threads.tried()) {
    for (int64_t team : kRows.team.tried(std::min(threads, work.rowLength()))) {
      found.push_back(RowsAttr::get(work.context, threads, team, 0));
      if (subgroupSize > 0 && team % subgroupSize == 0)
        found.push_back(RowsAttr::get(work.context, threads, team, subgroupSize));
    }
  }
}

void addVectors(Candidates &found, const Workload &work, const CompileOptions &options) {
  // A team has at least this many threads, unless a column has fewer loads.
  constexpr int64_t kSmallestTeam = 8;
  VectorsAttr guess = desktopVectors(work, options);
  if (!guess)
    return;
  found.push_back(guess);
  int64_t widest = powerAbove(countColumnLoads(work, options));
  int64_t subgroupSize = guess.getSubgroupSize();
  for (int64_t threads : kVectors.threads.tried())
    for (int64_t team : kVectors.team.tried(std::min(widest, threads)))
      if (team >= std::min(widest, kSmallestTeam) && threads >= subgroupSize)
        for (int64_t columns : kVectors.columns.tried(work.vec4sAcross() * kComponents))
          for (int64_t unroll : kVectors.unroll.tried(widest / team))
            for (bool staged : {false, true})
              found.push_back(VectorsAttr::get(work.context, threads, team, guess.getRows(),
                                               columns, unroll, subgroupSize, staged));
}

/// Every combination of values along M, N and K, up to the counts that cover the problem.
SmallVector<Shape> listGrids(ArrayRef<Values> values, const Shape &needed) {
  SmallVector<Shape> all;
  for (int64_t m : values[M].tried(needed[M]))
    for (int64_t n : values[N].tried(needed[N]))
      for (int64_t k : values[K].tried(needed[K]))
        all.push_back({m, n, k});
  return all;
}

/// Adds one tile without software pipelining, and with each depth of it that its loop can use.
void addPipelines(Candidates &found, Matrices matrices, int64_t iterations, const Workload &work,
                  const CompileOptions &options) {
  found.push_back(matricesFor(work, options, matrices));
  if (iterations == 1)
    return;
  matrices.lag = true;
  for (int64_t prefetch : kMatrices.prefetch.tried(iterations)) {
    matrices.prefetch = prefetch;
    // Double buffering saves a barrier, which matters only once the loads' latency is hidden.
    matrices.doubleBuffer = prefetch == kMatrices.prefetch.most;
    if (product(matrices.fragments) * prefetch <= kMaxLoopMultiplications)
      found.push_back(matricesFor(work, options, matrices));
  }
}

void addMatrices(Candidates &found, const Workload &work, const CompileOptions &options,
                 int64_t usualSplits) {
  MatricesAttr guess = matricesFor(work, options, {{2, 2, 1}, {1, 1, 1}});
  if (!guess)
    return;
  found.push_back(guess);
  Shape problem = {work.contraction->m, work.contraction->n,
                   product(work.contraction->k) * work.contraction->packing};
  // The fragments that each subgroup would need, for one workgroup to cover the whole problem.
  auto neededBy = [&](const Shape &subgroups) {
    Shape needed;
    for (MatricesAttr::Axis axis : {M, N, K})
      needed.push_back(ceilDiv(problem[axis], guess.getShape()[axis] * subgroups[axis]));
    return needed;
  };
  for (const Shape &subgroups : listGrids(kMatrices.subgroups, neededBy({1, 1, 1})))
    for (const Shape &fragments : listGrids(kMatrices.fragments, neededBy(subgroups)))
      if (product(subgroups) <= kMaxSubgroups && fragments[M] * fragments[N] <= kMaxFragments)
        addPipelines(found, {subgroups, fragments}, ceilDiv(neededBy(subgroups)[K], fragments[K]),
                     work, options);
  for (Matrices matrices : provenMatrices())
    if (std::ranges::equal(matrices.fragments, neededBy(matrices.subgroups), std::less_equal()))
      for (int64_t splits : {int64_t{1}, usualSplits}) {
        matrices.splits = splits;
        found.push_back(matricesFor(work, options, matrices));
      }
}

void addAttentionTeams(Candidates &found, const Workload &work, int64_t usualSplits) {
  const graph::Attention &attention = *work.attention;
  int64_t features = std::max(attention.keySize(), attention.valueSize());
  int64_t allKeys = attention.keys().bound(), usual = usualSlices(attention);
  int64_t allRows = shapeOf(attention.scores)[teamAxisOf(attention)];
  for (int64_t slices : kAttentionTeams.slices.tried(usual * 2))
    for (int64_t keys : kAttentionTeams.keys.tried(allKeys))
      for (int64_t parts : kAttentionTeams.parts.tried(ceilDiv(allKeys, keys)))
        for (int64_t rows : kAttentionTeams.rows.tried(allRows))
          if (slices >= usual / 4 && slices * parts <= kAttentionTeams.threads.most &&
              ceilDiv(features, slices * kComponents) * 2 * (rows + keys) <= kMaxAttentionTexels)
            for (int64_t splits : {int64_t{1}, usualSplits})
              found.push_back(attentionTeams(work, slices, parts, rows, keys, splits));
}

void addAttentionTiles(Candidates &found, const Workload &work) {
  const graph::Attention &attention = *work.attention;
  int64_t vec4s = ceilDiv(attention.valueSize(), kComponents);
  for (int64_t threads : kAttentionTiles.threads.tried())
    for (int64_t columns : kAttentionTiles.columns.tried(vec4s))
      for (int64_t rows : kAttentionTiles.rows.tried())
        if (threads / columns * rows < 2 * attention.queries().bound() &&
            rows * (ceilDiv(vec4s, columns) + 1) <= 2 * kMaxTileTexels)
          found.push_back(AttentionTilesAttr::get(work.context, threads, columns, rows));
}

} // namespace

bool mayBeRecorded(Attribute recorded, const Workload &work, const CompileOptions &options) {
  if (auto matrices = dyn_cast<MatricesAttr>(recorded);
      matrices && matrixShape(options.target, work) != Shape(matrices.getShape().asArrayRef()))
    return false;
  return visitSchedule(recorded, [&](auto typed) { return isAllowed(typed, options); }) &&
         kSplits.has(splitsOf(recorded)) && applies(recorded, work, options);
}

SmallVector<Attribute> listCandidates(const Workload &work, Attribute byPolicy,
                                      const CompileOptions &options) {
  Candidates found;
  if (work.attention) {
    addAttentionTeams(found, work, splitsOf(byPolicy));
    addAttentionTiles(found, work);
    llvm::append_range(found, listAttentionMatrices(work, options));
    llvm::append_range(found, listAttentionSubgroups(work, options));
  } else if (!work.prologue.empty() && isa<VectorsAttr>(byPolicy)) {
    // In any other kind, each thread would repeat the prologue's reductions.
    addVectors(found, work, options);
  } else if (depthwiseOf(work)) {
    addTiles(found, cast<TilesAttr>(byPolicy), work, options);
    llvm::erase_if(found,
                   [&](Attribute each) { return !sharesDepthwise(cast<TilesAttr>(each), work); });
  } else if (work.reductions.empty()) {
    Attribute guess = isa<TilesAttr>(byPolicy) ? byPolicy : desktopTiles(work, options);
    addTiles(found, cast<TilesAttr>(guess), work, options);
    llvm::append_range(found, listDirectMatrices(work, options, kMaxDirectMatrices));
    addMatrices(found, work, options, splitsOf(byPolicy));
    addVectors(found, work, options);
  } else {
    addRows(found, work, options);
  }
  llvm::SetVector<Attribute, Candidates> distinct;
  distinct.insert(byPolicy);
  for (Attribute candidate : found)
    if (candidate && mayBeRecorded(candidate, work, options))
      distinct.insert(candidate);
  return distinct.takeVector();
}

} // namespace pumice::tuning
