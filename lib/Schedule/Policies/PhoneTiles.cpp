// Chooses register tiles for a phone's GPU, from the numbers that its policy gives. Such a GPU is
// limited by instruction issue and by registers, so this takes the tile that needs the fewest
// instructions, among those that fit.

#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

/// A wider window is not unrolled along its rows.
constexpr int64_t kWidestWindow = 7;
/// Neighbouring threads take up to this many tiles along N. They read the same activations, which
/// then come from the cache.
constexpr int64_t kBandColumns = 8;
/// Sums are widened to fp32 for the epilogue. The first limit on a tile's texels applies if it adds
/// a residual or goes through shared memory, and the second if it has a long formula such as GELU.
constexpr int64_t kMaxWideTexels = 8, kMaxFormulaTexels = 12;
/// Besides its multiply-adds, an iteration takes about this many issue slots for each load, and for
/// the loop itself.
constexpr double kReadSlots = 2.6, kLoopSlots = 10;

/// The largest `columns` up to `widest` that divides the tiles along N, so that no thread is idle.
int64_t bandColumns(int64_t across, int64_t widest) {
  int64_t columns = widest;
  while (across % columns != 0)
    --columns;
  return columns;
}

/// Whether the right operand's texels run along K, as those of attention's keys do. All the loads
/// of an iteration are then live at once.
bool readsCrosswise(const Workload &work) {
  const graph::Access &right = work.definition.accesses[1];
  Value outer = graph::outerValue(right.source);
  if (outer && graph::isConstant(outer) && !Layout::isAssigned(outer))
    return false;
  return !dependsOn(right.coordinates[graph::contiguousAxis(right.source)],
                    getAffineDimExpr(work.componentAxis, work.context));
}

/// The most texels that a tile can have, and still leave registers for the epilogue.
int64_t roomBesideEpilogue(const Workload &work) {
  Block *body = work.anchor.getDefiningOp()->getBlock();
  auto readsResidual = [&](graph::MapOp op) {
    return llvm::any_of(op.getInputs(), [&](Value input) {
      return isa<BlockArgument>(graph::resolveSource(input)) && sizeOf(input) > work.contraction->n;
    });
  };
  // The functions that take only floats, from sqrt to pow, expand to many instructions.
  auto isLong = [](graph::MapOp op) { return graph::takesOnlyFloats(op.getFunction()); };
  if (llvm::any_of(body->getOps<graph::MapOp>(), readsResidual))
    return kMaxWideTexels;
  return llvm::any_of(body->getOps<graph::MapOp>(), isLong) ? kMaxFormulaTexels : INT64_MAX;
}

/// Returns the tile with which the whole contraction takes the fewest issue slots.
TileSize bestTile(const Workload &work, ArrayRef<TileSize> offered) {
  // A matrix-vector product reads each weight once whatever the tile. The smallest tile gives it
  // the most threads.
  if (work.contraction->m == 1)
    return {1, 1};
  int64_t mostReads = offered.front().countReads() - (readsCrosswise(work) ? 2 : 0);
  int64_t mostTexels = roomBesideEpilogue(work);
  // With a sliding window, the coordinates of a flat tile's rows take as many registers as a load.
  bool slides = product(work.reduction) > work.reduction.back();
  SmallVector<TileSize> tiles;
  for (TileSize tile : offered)
    if (tile.countReads() + (tile.flat && slides ? 1 : 0) <= mostReads &&
        tile.rows * tile.texels <= mostTexels)
      tiles.push_back({std::min(tile.rows, lineLength(work, tile.flat)),
                       std::min(tile.texels, work.vec4sAcross()), tile.flat});
  return *std::ranges::min_element(tiles, {}, [&](TileSize tile) {
    auto sums = static_cast<double>(tile.rows * tile.texels * kComponents);
    return countTiles(work, tile) *
           (sums * kComponents + tile.countReads() * kReadSlots + kLoopSlots);
  });
}

Attribute productTiles(const Workload &work, const CompileOptions &options, const Phone &phone) {
  bool halfSums = options.accumulate == Precision::FP16 && work.allowsHalfSums &&
                  graph::storageType(elementTypeOf(work.anchor), options.precision).isF16();
  TileSize tile = bestTile(work, halfSums ? phone.halfTiles : phone.fullTiles);
  int64_t steps = work.reducesFloats() ? ceilDiv(work.reduction.back(), kComponents) : 1, split = 1;
  // If K is split, each thread keeps at least four iterations, so that adding up the partial sums
  // costs little. Those of a large tile would take so much shared memory that few waves could run.
  int64_t maxSplit = tile.rows * tile.texels <= kMaxWideTexels ? phone.maxSplit : 1;
  // A partial last iteration takes more registers than a tile has to spare.
  if (tile.rows > 1)
    maxSplit = work.reduction.back() % kComponents == 0 ? std::gcd(maxSplit, steps) : 1;
  while (countTiles(work, tile) * split * 2 <= phone.busyThreads && split < maxSplit &&
         split * 8 <= steps)
    split *= 2;
  // A narrow tile of fp16 sums has registers to spare, so its loop is unrolled twice.
  bool doubles = halfSums && tile.rows > 1 && tile.texels == 1 && steps > 2 * split &&
                 work.reduction.back() % (2 * kComponents * split) == 0;
  int64_t across = ceilDiv(work.vec4sAcross(), tile.texels);
  return Tiles{.threads = phone.threads,
               .columns = bandColumns(across, std::min(kBandColumns, phone.threads / split)),
               .rows = tile.rows,
               .texels = tile.texels,
               .unroll = doubles ? 2 * kComponents : kComponents,
               .split = split,
               .flat = tile.flat,
               .peel = true,
               .halfSums = halfSums}
      .toAttr(work.context);
}

/// Counts the distinct texels that `rows` adjacent outputs read for `terms` taps along one axis of
/// the window. With stride 1, 4 outputs and 3 taps read 6 texels of the input and 3 of the filter.
int64_t countWindowReads(const Workload &work, int64_t rows, size_t axis, int64_t terms) {
  int64_t reads = 0;
  for (const graph::Access &access : work.definition.accesses) {
    std::set<Shape> places;
    Shape point(work.domain.size() + work.reduction.size(), 0);
    for (int64_t position : llvm::seq(rows * terms)) {
      point[work.rowAxis] = position / terms;
      point[work.domain.size() + axis] = position % terms;
      places.insert(Shape(
          llvm::map_range(access.coordinates, [&](Index at) { return evaluate(at, point); })));
    }
    reads += std::ssize(places);
  }
  return reads;
}

/// For depthwise convolution and pooling. An iteration takes one row of the window, which adjacent
/// outputs mostly share. This chooses the number of outputs per thread that moves the fewest
/// texels.
Attribute windowTiles(const Workload &work, const Phone &phone) {
  size_t axis = std::max<int64_t>(graph::innermostAxis(work.reduction), 0);
  int64_t terms = work.reduction[axis] <= kWidestWindow ? work.reduction[axis] : kComponents;
  int64_t best = 1, fewest = INT64_MAX;
  for (int64_t rows = 1; work.rowAxis >= 0 && rows <= lineLength(work, /*flat=*/false); ++rows) {
    int64_t texels = rows + countWindowReads(work, rows, axis, terms);
    int64_t tiles = countTiles(work, {rows, 1});
    if (texels > phone.windowTexels || tiles < phone.busyThreads / 2)
      break;
    if (tiles * texels < fewest) {
      best = rows;
      fewest = tiles * texels;
    }
  }
  return Tiles{.threads = phone.threads,
               .columns = bandColumns(work.vec4sAcross(), 2 * kBandColumns),
               .rows = best,
               .unroll = terms,
               .peel = true}
      .toAttr(work.context);
}

} // namespace

Attribute phoneSchedule(const Workload &work, const CompileOptions &options, const Phone &phone) {
  if (!work.reductions.empty())
    return rowTeams(work, phone.threads, phone.texelsPerMember,
                    phone.sharesShortRows ? phone.busyThreads : 0);
  if (!work.anchor)
    return Tiles{.threads = phone.threads, .columns = phone.threads}.toAttr(work.context);
  return work.contraction && work.contraction->groups == 1 ? productTiles(work, options, phone)
                                                           : windowTiles(work, phone);
}

} // namespace pumice::schedule
