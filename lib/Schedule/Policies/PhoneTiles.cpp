// Chooses register tiles for a phone's GPU, from the numbers that its policy gives.
//
// A large tile takes the fewest instructions and fetches, but may start too few threads to hide the
// latency of memory. Splitting K starts more, for the price of adding up their sums. So this lists
// each tile that fits the registers with each split, and takes the pair with the least estimate.

#include "PhoneCosts.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Schedule/Analysis/BlockDots.h"
#include "pumice/Schedule/Analysis/Separable.h"

namespace pumice::schedule {
namespace {

/// A wider window is not unrolled along its rows.
constexpr int64_t kWidestWindow = 7;
/// Neighbouring threads take up to this many tiles along N. They read the same activations, which
/// then come from the cache.
constexpr int64_t kBandColumns = 8;
/// Sums are widened to fp32 for the epilogue. The first limit on a tile's texels applies if it adds
/// a residual, and the second if it has a long formula such as GELU.
constexpr int64_t kMaxWideTexels = 8, kMaxFormulaTexels = 12;
/// A sum of this many terms in fp16 is off by about 0.25%. It is a 3 x 3 window of 32 channels.
constexpr int64_t kMaxHalfTerms = 288;
/// One load of 16 bytes holds this many weights of 4 bits, which mostly share a scale too.
constexpr int64_t kPackedUnroll = 32;
/// A taller tile spills unless it reads its rows alike: see readsRowsAlike().
constexpr int64_t kMaxUnlikeRows = 7;
/// The coordinates of a depthwise prologue take the registers of this many vec4s, and those of its
/// split as many again.
constexpr int64_t kCoordinateVec4s = 2;
/// This tile leaves registers to spare on any GPU.
constexpr TileSize kShortTile = {4, 1};

/// These are the issue slots to unpack a weight, to find the coordinates of a row of a flat or a
/// split tile, and to pass a texel of partial sums through shared memory.
constexpr double kUnpackSlots = 3.25, kRowSlots = 35, kPartSlots = 6;
/// A step waits for its texels two or three times, for some 150 cycles each.
constexpr double kStepWaitCycles = 400;

/// The largest `columns` up to `widest` that divides the tiles along N, so that no thread is idle.
int64_t bandColumns(int64_t across, int64_t widest) {
  int64_t columns = widest;
  while (across % columns != 0)
    --columns;
  return columns;
}

bool hasFewRegisters(const Phone &phone) { return phone.tallTiles.empty(); }

/// Whether the right operand's texels run along K, as those of attention's keys do. All the loads
/// of an iteration are then live at once.
bool readsCrosswise(const Workload &work) {
  const graph::Access &right = work.definition.accesses[1];
  if (Value weight = graph::outerConstant(right.source); weight && !Layout::isAssigned(weight))
    return false;
  return !dependsOn(right.coordinates[graph::contiguousAxis(right.source)],
                    getAffineDimExpr(work.componentAxis, work.context));
}

/// Whether the left operand is read through a view that splits an axis.
bool readsThroughSplit(const Workload &work) {
  Value reached = graph::resolveSource(work.definition.accesses[0].source, graph::splitsAxis);
  return graph::isView(reached.getDefiningOp());
}

/// Whether the left operand is stored so that each coordinate follows either the row or K.
/// Otherwise every load of a tall tile has coordinates of its own, and those spill.
bool readsRowsAlike(const Workload &work) {
  auto domain = joined<Shape>(work.extents.bounds(), work.reduction);
  IndexSpace space(work.context, domain);
  Coordinates axes = axisVariables(work.context, std::ssize(domain));
  graph::ResolvedAccess left = graph::resolveAccess(work.definition.accesses[0], axes, &space);
  Value tensor = graph::outerValue(left.source);
  if (!tensor || work.rowAxis < 0)
    return false;
  Layout layout = Layout::of(tensor);
  // A matrix in a buffer has one coordinate, but its rows are a constant distance apart.
  if (!layout.isImage())
    return work.anchor.getDefiningOp<graph::MatMulOp>() && !readsThroughSplit(work);
  return llvm::none_of(layout.addressOf(space, left.coordinates).texel, [&](Index at) {
    return dependsOn(at, axes[work.rowAxis]) && dependsOn(at, axes.back());
  });
}

/// The most texels that a tile can have, and still leave registers for the epilogue.
int64_t roomBesideEpilogue(const Workload &work, const Phone &phone) {
  Block *body = work.anchor.getDefiningOp()->getBlock();
  auto readsResidual = [&](graph::MapOp op) {
    return llvm::any_of(op.getInputs(), [&](Value input) {
      return isa<BlockArgument>(graph::resolveSource(input)) && sizeOf(input) > work.contraction->n;
    });
  };
  // The functions that take only floats, from sqrt to pow, expand to many instructions.
  auto isLong = [](graph::MapOp op) { return graph::takesOnlyFloats(op.getFunction()); };
  if (llvm::any_of(body->getOps<graph::MapOp>(), readsResidual))
    return std::max(kMaxWideTexels, phone.fullTiles.front().rows * phone.fullTiles.front().texels);
  return llvm::any_of(body->getOps<graph::MapOp>(), isLong) ? kMaxFormulaTexels : INT64_MAX;
}

/// Whether the right operand is a quantized weight, with whole blocks of kPackedUnroll along K.
bool unpacksWeights(const Workload &work) {
  graph::DequantizeOp weights = graph::dequantizationBehind(work.operand(1));
  return weights && graph::outerConstant(weights.getInput()) && hasFixedK(work) &&
         work.reduction.back() % kPackedUnroll == 0;
}

/// Chooses the tile and the split of a contraction together.
class TileChooser {
public:
  TileChooser(const Workload &work, const CompileOptions &options, const Phone &phone)
      : work(work), phone(phone),
        wantsHalves(options.accumulate == Precision::FP16 && work.allowsHalfSums &&
                    graph::storageType(elementTypeOf(work.anchor), options.precision).isF16()) {}

  Tiles choose() const {
    SmallVector<Tiles> candidates = listCandidates();
    Tiles best = *std::ranges::min_element(candidates, {},
                                           [&](const Tiles &each) { return countCycles(each); });
    if (depthwise)
      return best;
    // A narrow tile of fp16 sums has registers to spare, so its loop is unrolled twice.
    int64_t doubled = 2 * kComponents * best.split;
    if (best.halfSums && !isScaled && best.rows > 1 && best.texels == 1 &&
        work.reduction.back() > doubled && work.reduction.back() % doubled == 0)
      best.unroll *= 2;
    best.columns = bandColumns(ceilDiv(work.vec4sAcross(), best.texels),
                               std::min(kBandColumns, phone.threads / best.split));
    return best;
  }

private:
  SmallVector<Tiles> listCandidates() const {
    if (depthwise)
      return listSeparable();
    if (int64_t block = dotBlockOf(work)) {
      // The scales of four rows share a texel.
      SmallVector<TileSize> tiles = llvm::filter_to_vector(
          phone.tallTiles, [](TileSize tile) { return tile.rows % kComponents == 0; });
      return withSplits(hasFewRegisters(phone) ? kShortTile : ArrayRef(tiles), block, false);
    }
    if (!hasFewRegisters(phone) && unpacksWeights(work)) {
      bool isPlain = readsRowsAlike(work);
      auto isTooTall = [&](TileSize tile) { return !isPlain && tile.rows > kMaxUnlikeRows; };
      return withSplits(phone.tallTiles.drop_while(isTooTall), kPackedUnroll, /*halfSums=*/false);
    }
    // The members of a team add their sums in fp32, so a split also cuts K into short blocks. If no
    // split divides K well, a small tile has the registers for a partial last iteration.
    for (bool isRagged : {false, true}) {
      SmallVector<Tiles> halves =
          withSplits(isRagged ? SmallVector{kShortTile} : fitting(phone.halfTiles), kComponents,
                     true, isRagged);
      llvm::erase_if(halves, [&](const Tiles &each) {
        return phone.maxSplit > 1 &&
               countSteps(each) * std::min(kComponents, work.reduction.back()) > kMaxHalfTerms;
      });
      if (wantsHalves && !halves.empty())
        return halves;
    }
    bool hasOwnTiles = !work.reducesFloats() && !phone.byteTiles.empty();
    SmallVector<Tiles> full =
        withSplits(fitting(hasOwnTiles ? phone.byteTiles : phone.fullTiles), kComponents, false);
    // A small tile can split any K.
    if (phone.maxSplit > 1 && work.contraction->m > 1)
      full.append(withSplits(kShortTile, kComponents, false, /*isRagged=*/true));
    return full;
  }

  /// Each band has all the columns, or else it repeats the depthwise convolution.
  SmallVector<Tiles> listSeparable() const {
    TileSize largest = phone.fullTiles.front();
    int64_t registers = largest.rows * largest.texels + largest.countReads() - kCoordinateVec4s;
    SmallVector<Tiles> candidates;
    for (int64_t texels : llvm::seq_inclusive<int64_t>(1, std::min<int64_t>(2, work.vec4sAcross())))
      for (int64_t rows : llvm::seq_inclusive<int64_t>(1, lineLength(work, /*flat=*/false))) {
        int64_t held = rows * (texels + 1) + countLineReads(rows);
        if (rows > 1 && held > registers)
          break;
        int64_t columns = bandColumns(ceilDiv(work.vec4sAcross(), texels), phone.threads);
        for (int64_t split = 1; columns * split <= phone.threads; ++split) {
          Tiles tiles{.threads = phone.threads / (columns * split) * columns * split,
                      .columns = columns,
                      .rows = rows,
                      .texels = texels,
                      .split = split,
                      .peel = true};
          tiles.halfSums = wantsHalves && countSteps(tiles) * kComponents <= kMaxHalfTerms;
          bool isTight = rows > 1 && (split > 1 || hasFewRegisters(phone)) &&
                         held + kCoordinateVec4s > registers;
          if (!isTight && sharesDepthwise(tiles.toAttr(work.context), work))
            candidates.push_back(tiles);
        }
      }
    return candidates.empty() ? SmallVector{Tiles{phone.threads, 1}} : candidates;
  }

  /// Counts the texels of the input and the filter that a line of the depthwise window reads.
  int64_t countLineReads(int64_t rows) const {
    graph::ConvOp conv = depthwise;
    int64_t taps = shapeOf(conv.getFilter()).back();
    bool overlaps = work.rowAxis == rankOf(conv) - 1 && conv.getDilations().back() == 1;
    return 2 * taps + (rows - 1) * (overlaps ? std::min(taps, conv.getStrides().back()) : taps);
  }

  /// A step multiplies one vec4 along K, or four words of bytes. This counts those of one thread.
  int64_t countSteps(const Tiles &tiles) const {
    return product(work.reduction) / work.reduction.back() *
           ceilDiv(work.reduction.back(), kComponents * tiles.split);
  }

  /// Returns the tiles whose loads fit the registers, as those of the first just do.
  SmallVector<TileSize> fitting(ArrayRef<TileSize> offered) const {
    // A matrix-vector product reads each weight once whatever the tile. The smallest tile gives it
    // the most threads.
    if (work.contraction->m == 1)
      return {{1, 1}};
    int64_t mostReads = offered.front().countReads();
    // An operand that is not simply loaded takes the registers of one more load.
    bool isCrosswise = !isQuantized(work) && readsCrosswise(work);
    if (isCrosswise || ((isScaled || isQuantized(work)) && hasFewRegisters(phone)))
      mostReads = mostReads * 5 / 6;
    else if (isScaled || shuffles || isQuantized(work))
      --mostReads;
    // With a sliding window, the coordinates of a flat tile's rows take the registers of a load.
    return llvm::filter_to_vector(offered, [&](TileSize tile) {
      // Two texels of a tile may be in different groups, and then share no load.
      return tile.countReads() + (tile.flat && slides ? 1 : 0) <= mostReads &&
             (work.contraction->groups == 1 || tile.texels == 1);
    });
  }

  SmallVector<Tiles> withSplits(ArrayRef<TileSize> tiles, int64_t unroll, bool halfSums,
                                bool isRagged = false) const {
    int64_t room = unroll > kComponents ? INT64_MAX : roomBesideEpilogue(work, phone);
    int64_t depth = work.reduction.back();
    bool canSplit = work.reducesFloats() || elementTypeOf(work.anchor).isInteger(32);
    SmallVector<Tiles> candidates;
    for (TileSize tile : tiles) {
      for (int64_t split : llvm::seq_inclusive<int64_t>(1, canSplit ? phone.maxSplit : 1)) {
        // A partial last iteration takes more registers than a tile has to spare.
        bool isWhole = depth % (unroll * split) == 0;
        bool allowsRest = (tile.rows == 1 || isRagged) && llvm::isPowerOf2_64(split);
        if (split > 1 && !isWhole && (!allowsRest || depth < unroll * split))
          continue;
        // So does a member's offset along K, beside the coordinates of a window.
        if (split > 1 && slides && !halfSums && hasFewRegisters(phone) &&
            tile.rows * tile.texels >= kMaxWideTexels)
          continue;
        // After a split, the epilogue takes one texel at a time. But if a thread has many of those,
        // their coordinates in a flat tile take the registers that the loop needs.
        int64_t texels = tile.rows * tile.texels;
        if (split == 1 ? texels <= room : !tile.flat || texels <= kMaxWideTexels || split > 2)
          candidates.push_back({.threads = phone.threads / split * split,
                                .rows = std::min(tile.rows, lineLength(work, tile.flat)),
                                .texels = std::min(tile.texels, work.vec4sAcross()),
                                .unroll = unroll,
                                .split = split,
                                .flat = tile.flat,
                                .peel = true,
                                .halfSums = halfSums});
      }
    }
    return candidates;
  }

  double countCycles(const Tiles &tiles) const {
    TileSize tile{tiles.rows, tiles.texels, tiles.flat};
    double vec4s = real(tiles.rows * tiles.texels), split = real(tiles.split);
    double steps = real(countSteps(tiles));
    double reads = real(tile.countReads()), arithmetic = vec4s * kComponents * kComponents;
    if (shuffles)
      reads += real(tiles.rows * (kComponents - 1));
    if (tiles.unroll > kComponents)
      reads = real(tiles.rows + tiles.texels);
    if (isQuantized(work) && work.reducesFloats())
      arithmetic += real(tiles.texels * kComponents * kComponents) * kUnpackSlots;
    double slots = steps * (arithmetic + reads * kReadSlots + kLoopSlots);
    double fetches = steps * reads, waits = steps * kStepWaitCycles;
    if (graph::ConvOp conv = depthwise) {
      ArrayRef<int64_t> window = shapeOf(conv.getFilter()).drop_front(2);
      double rounds = steps / real(tiles.columns);
      double lines = rounds * real(product(window) / window.back());
      double lineReads = real(countLineReads(tiles.rows));
      slots += rounds * real(tiles.rows) * kRowSlots +
               lines * (real(tiles.rows * window.back() * kComponents) + lineReads * kReadSlots +
                        kLoopSlots);
      fetches += lines * lineReads - steps * real(tiles.rows);
      waits += lines * kStepWaitCycles;
    }
    double count = real(countTiles(work, tile));
    if (phone.issueRate == 0)
      return count * slots;

    slots += kStartSlots + (tiles.flat ? real(tiles.rows) * kRowSlots : 0);
    if (tiles.split == 1)
      slots += vec4s * kEpilogueSlots;
    else
      slots += vec4s * kPartSlots + std::ceil(vec4s / std::min(split, real(kMaxWideTexels))) *
                                        (kEpilogueSlots + 2 * kRowSlots + split * kPartSlots);
    double groups = std::ceil(count * split / real(tiles.threads));
    return ThreadCost{slots, fetches, waits}.countCycles(groups, phone);
  }

  const Workload &work;
  const Phone &phone;
  graph::ConvOp depthwise = depthwiseOf(work);
  /// After a shuffle, the four channels of a step may be in four texels.
  bool shuffles = work.anchor.getDefiningOp<graph::ConvOp>() && readsThroughSplit(work);
  bool slides = product(work.reduction) > work.reduction.back();
  bool isScaled = work.operand(0).getDefiningOp<graph::MapOp>() && work.reducesFloats();
  bool wantsHalves;
};

/// For element-wise groups. Where views make the coordinates costly, as in Winograd's transforms,
/// two texels of a row share them.
Attribute elementTiles(const Workload &work, const Phone &phone) {
  graph::GroupOp group = work.group;
  auto isCostly = [](graph::ViewOp view) { return graph::splitsAxis(view); };
  bool pairs = phone.issueRate > 0 && work.vec4sAcross() % 2 == 0 &&
               product(work.vec4s) >= 4 * phone.busyThreads &&
               group.getBody()->getOps<graph::ConcatOp>().empty() &&
               llvm::any_of(group.getBody()->getOps<graph::ViewOp>(), isCostly);
  return Tiles{.threads = phone.threads,
               .columns =
                   pairs ? bandColumns(work.vec4sAcross() / 2, phone.threads) : phone.threads,
               .texels = pairs ? 2 : 1}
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
  // The limit is that of a window of 3. Most GPUs have room for more taps.
  int64_t room = phone.windowTexels + (hasFewRegisters(phone) || terms < 3 ? 0 : terms - 3);
  // A maximum has no filter, but its masks and its tests for NaN take as many registers.
  if (hasFewRegisters(phone) && graph::isExtreme(work.definition.combiner))
    room -= terms;
  int64_t best = 1, fewest = INT64_MAX;
  for (int64_t rows = 1; work.rowAxis >= 0 && rows <= lineLength(work, /*flat=*/false); ++rows) {
    int64_t texels = rows + countWindowReads(work, rows, axis, terms);
    int64_t tiles = countTiles(work, {rows, 1});
    if (texels > room || tiles < phone.busyThreads / 2)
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
    return elementTiles(work, phone);
  if (!work.contraction)
    return windowTiles(work, phone);
  return TileChooser(work, options, phone).choose().toAttr(work.context);
}

TilesAttr blockDotTiles(const Workload &work) {
  int64_t block = dotBlockOf(work);
  if (block == 0)
    return {};
  return Tiles{.threads = kPortableThreads,
               .columns = bandColumns(work.vec4sAcross(), 2 * kBandColumns),
               .rows = 2 * kShortTile.rows,
               .unroll = block,
               .peel = true}
      .toAttr(work.context);
}

} // namespace pumice::schedule
