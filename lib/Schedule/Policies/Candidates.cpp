// Each kind's candidates are a grid around a first guess. They leave out sizes that the group
// cannot fill, which would only repeat another candidate's kernel.

#include "Candidates.h"

#include "AttentionSchedules.h"
#include "Policies.h"
#include "RecordedSchedules.h"
#include "VectorSchedules.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;
using Candidates = SmallVector<Attribute>;

/// The texels of a thread's tile. More spill on any GPU.
constexpr int64_t kMaxTileTexels = 16;
/// Of a subgroup's sums, and of a workgroup, in the grid. Larger tiles pay only for large products
/// and in a few shapes, which `provenMatrices` adds.
constexpr int64_t kMaxFragments = 8, kMaxSubgroups = 16;
/// Matrix products in one turn of the loop, which has a copy of the step for each that it
/// prefetches.
constexpr int64_t kMaxTurnProducts = 64, kMaxPrefetch = 4;

/// The powers of two from `least` on that are below twice `enough`, and up to `most`.
Shape powers(int64_t least, int64_t most, int64_t enough = INT32_MAX) {
  Shape values = {least};
  while (values.back() < enough && values.back() * 2 <= most)
    values.push_back(values.back() * 2);
  return values;
}

/// Adds a copy of each entry for each other value of one parameter.
template <typename Value, typename Values>
void vary(SmallVector<Tiles> &grid, Value Tiles::*parameter, const Values &values) {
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
    Value outer = graph::outerValue(access.source);
    return outer && graph::isConstant(outer);
  });
}

bool hasImages(const Workload &work, const CompileOptions &options) {
  Layout texel = Layout::packedAlong(kComponents, Float32Type::get(work.context), 0);
  return graph::place(texel, options).isImage();
}

void addTiles(Candidates &found, TilesAttr guess, const Workload &work,
              const CompileOptions &options) {
  SmallVector<Tiles> grid = {Tiles::of(guess)};
  int64_t across = work.texelsAcross(), rows = lineLength(work, /*flat=*/false);
  vary(grid, &Tiles::threads, powers(64, 256));
  vary(grid, &Tiles::rows, powers(1, work.anchor ? 8 : 4, guess.getFlat() ? INT32_MAX : rows));
  vary(grid, &Tiles::texels, powers(1, work.product ? 4 : 2, across));
  if (work.anchor)
    vary(grid, &Tiles::columns, powers(2, 32, std::min(across, guess.getColumns() * 2)));
  if (work.product) {
    vary(grid, &Tiles::unroll, powers(kComponents, 2 * kComponents, work.reduction.back()));
    vary(grid, &Tiles::split, powers(1, 32, work.reduction.back() / (2 * kComponents)));
  }
  if (work.product && work.product->rows > rows)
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
  for (int64_t threads : powers(64, 1024)) {
    for (int64_t team : powers(1, threads, work.rowLength())) {
      found.push_back(RowsAttr::get(work.context, threads, team, 0));
      if (subgroupSize > 0 && team % subgroupSize == 0)
        found.push_back(RowsAttr::get(work.context, threads, team, subgroupSize));
    }
  }
}

/// Every way to take up to `most` along m, n and k, of which `needed` cover the product.
SmallVector<Shape> arrangements(const Shape &most, const Shape &needed) {
  SmallVector<Shape> all;
  for (int64_t m : powers(1, most[M], needed[M]))
    for (int64_t n : powers(1, most[N], needed[N]))
      for (int64_t k : powers(1, most[K], needed[K]))
        all.push_back({m, n, k});
  return all;
}

/// `levels` fragments along k cover the product.
void addPipelines(Candidates &found, Matrices matrices, int64_t levels, const Workload &work,
                  const CompileOptions &options) {
  int64_t steps = ceilDiv(levels, matrices.fragments[K]);
  found.push_back(matricesFor(work, options, matrices));
  if (steps == 1)
    return;
  matrices.lag = true;
  for (int64_t prefetch : powers(1, kMaxPrefetch, steps)) {
    matrices.prefetch = prefetch;
    // It wins only where loads are so far ahead that barriers are what is left to wait for.
    matrices.doubleBuffer = prefetch == kMaxPrefetch;
    if (product(matrices.fragments) * prefetch <= kMaxTurnProducts)
      found.push_back(matricesFor(work, options, matrices));
  }
}

void addMatrices(Candidates &found, const Workload &work, const CompileOptions &options) {
  MatricesAttr guess = matricesFor(work, options, {{2, 2, 1}, {1, 1, 1}});
  if (!guess)
    return;
  found.push_back(guess);
  Shape problem = {work.product->rows, work.product->columns, product(work.product->depth)};
  auto neededBy = [&](const Shape &subgroups) {
    Shape needed;
    for (MatricesAttr::Axis axis : {M, N, K})
      needed.push_back(ceilDiv(problem[axis], guess.getShape()[axis] * subgroups[axis]));
    return needed;
  };
  for (const Shape &subgroups : arrangements({4, 4, 8}, neededBy({1, 1, 1})))
    for (const Shape &fragments : arrangements({4, 4, 8}, neededBy(subgroups)))
      if (product(subgroups) <= kMaxSubgroups && fragments[M] * fragments[N] <= kMaxFragments)
        addPipelines(found, {subgroups, fragments}, neededBy(subgroups)[K], work, options);
  for (const Matrices &matrices : provenMatrices())
    if (std::ranges::equal(matrices.fragments, neededBy(matrices.subgroups), std::less_equal()))
      found.push_back(matricesFor(work, options, matrices));
}

} // namespace

SmallVector<Attribute> listCandidates(const Workload &work, Attribute byPolicy,
                                      const CompileOptions &options) {
  Candidates found;
  if (work.attention) {
    found = attentionCandidates(work, options);
  } else if (!work.stages.empty() && isa<VectorsAttr>(byPolicy)) {
    // In any other kind, each thread would repeat the prologue's reductions.
    found = vectorCandidates(work, options);
  } else if (work.reductions.empty()) {
    Attribute guess = isa<TilesAttr>(byPolicy) ? byPolicy : desktopTiles(work, options);
    addTiles(found, cast<TilesAttr>(guess), work, options);
    addMatrices(found, work, options);
    found.append(vectorCandidates(work, options));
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

} // namespace pumice::schedule
