// Each kind's candidates are a grid around a first guess. They leave out sizes that the group
// cannot fill, which would only repeat another candidate's kernel. The tuner tries the nearest
// first.

#include "Candidates.h"

#include "Policies.h"

namespace pumice::schedule {
namespace {

using enum MatricesAttr::Axis;
using Candidates = SmallVector<Attribute>;

/// The texels of a thread's tile, and the fragments of a subgroup's. More spill on any GPU.
constexpr int64_t kMaxTileTexels = 16, kMaxFragments = 8;
constexpr int64_t kMaxSubgroups = 16;
/// Terms in a loop step, times the sums that take them. Far more would take minutes to compile.
constexpr int64_t kMaxStepWork = 1024;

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
  Value first = grid.front().*parameter;
  size_t count = grid.size();
  for (Value value : values)
    for (size_t number = 0; value != first && number < count; ++number)
      grid.emplace_back(Tiles(grid[number])).*parameter = value;
}

bool readsWeights(const Workload &work) {
  return llvm::any_of(work.definition.accesses, [](const graph::Access &access) {
    Value outer = graph::outerValue(access.source);
    return outer && graph::isConstant(outer);
  });
}

bool hasImages(const Workload &work, const CompileOptions &options) {
  Layout texel = Layout::packedAlong(kLanes, Float32Type::get(work.context), 0);
  return graph::place(texel, options).isImage();
}

void addTiles(Candidates &found, TilesAttr guess, const Workload &work,
              const CompileOptions &options) {
  SmallVector<Tiles> grid = {{guess.getThreads(), guess.getColumns(), guess.getRows(),
                              guess.getTexels(), guess.getUnroll(), guess.getSplit(),
                              guess.getFlat(), guess.getPeel(), guess.getHalfSums(),
                              guess.getBufferWeights()}};
  int64_t across = work.texelsAcross(), rows = work.rowAxis < 0 ? 1 : work.domain[work.rowAxis];
  vary(grid, &Tiles::threads, powers(64, 256));
  vary(grid, &Tiles::rows, powers(1, work.anchor ? 8 : 4, guess.getFlat() ? INT32_MAX : rows));
  vary(grid, &Tiles::texels, powers(1, work.product ? 4 : 2, across));
  if (work.anchor)
    vary(grid, &Tiles::columns, powers(2, 32, std::min(across, guess.getColumns() * 2)));
  if (work.product) {
    vary(grid, &Tiles::unroll, powers(kLanes, 2 * kLanes, work.reduction.back()));
    vary(grid, &Tiles::split, powers(1, 32, work.reduction.back() / (2 * kLanes)));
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

void addMatrices(Candidates &found, const Workload &work, const CompileOptions &options) {
  MatricesAttr guess = matricesFor(work, options, {2, 2, 1}, {1, 1, 1});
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
        found.push_back(matricesFor(work, options, subgroups, fragments));
}

} // namespace

SmallVector<Attribute> listCandidates(const Workload &work, Attribute byPolicy,
                                      const CompileOptions &options) {
  Candidates found;
  if (work.reductions.empty()) {
    Attribute guess = isa<TilesAttr>(byPolicy) ? byPolicy : desktopTiles(work, options);
    addTiles(found, cast<TilesAttr>(guess), work, options);
    addMatrices(found, work, options);
  } else {
    addRows(found, work, options);
  }
  llvm::SetVector<Attribute, Candidates> distinct;
  distinct.insert(byPolicy);
  for (Attribute candidate : found)
    if (candidate && mayReplace(candidate, work, options))
      distinct.insert(candidate);
  return distinct.takeVector();
}

bool mayReplace(Attribute schedule, const Workload &work, const CompileOptions &options) {
  if (auto tiles = dyn_cast<TilesAttr>(schedule))
    return tiles.getRows() * tiles.getTexels() * tiles.getUnroll() <= kMaxStepWork &&
           (!tiles.getHalfSums() || options.accumulate == Precision::FP16) &&
           applies(tiles, work, options);
  if (auto matrices = dyn_cast<MatricesAttr>(schedule))
    return product(matrices.getFragments()) <= kMaxStepWork &&
           matrices == matricesFor(work, options, matrices.getSubgroups(), matrices.getFragments());
  return applies(schedule, work, options);
}

} // namespace pumice::schedule
