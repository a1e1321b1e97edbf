// Register tiling, for convolutions of every kind, matmuls, pooling and element-wise groups.
//
// Each thread computes a tile of rows by vec4s. A tile of one vec4 is the fallback for any device.
//   1. The thread loops over the anchor's reduction, and evaluates the anchor's body for each vec4
//      of the tile. Equal loads are merged later, which is what reuses the operands.
//   2. With `split`, the threads that share a tile reduce their sums through shared memory.
//   3. It runs the epilogue, and stores the tile.
//
// In a separable convolution, the threads of a band need the same results of the depthwise
// convolution. Each computes one vec4 of channels for their rows, into shared memory. Then all of
// them multiply all those channels, and they go on to the next.

#include "../Parts/BlockDots.h"
#include "../Parts/WorkgroupReduce.h"
#include "Generators.h"
#include "pumice/Schedule/Analysis/Separable.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// The widest band of tiles if the width varies. A narrow band leaves few threads idle at the end.
constexpr int64_t kVaryingColumns = 8;
/// A split tile passes through shared memory in rounds of this many vec4s. With 64 threads that is
/// 8 KiB, which leaves an Adreno room for eight waves.
constexpr int64_t kRoundVec4s = 8;
/// The epilogue of a tile of more than kWholeVec4s runs in batches, to save registers.
constexpr int64_t kWholeVec4s = 10, kBatchVec4s = 4;

struct TileGenerator : KernelContext {
  TilesAttr schedule;
  /// The axes through which a tile's rows run.
  Shape mAxes = schedule.getFlat() ? work.contraction->mAxes
                : work.rowAxis < 0 ? Shape()
                                   : Shape{work.rowAxis};
  Extents rowExtents = along(mAxes, work.extents);
  int64_t tileRows = std::min(schedule.getRows(), rowExtents.count().bound());
  int64_t tileVec4s = std::min(schedule.getTexels(), work.vec4sAcross());
  int64_t tileSize = tileRows * tileVec4s, split = work.anchor ? schedule.getSplit() : 1;
  /// A team of `split` threads computes each tile.
  Teams teams{schedule.getThreads(), split, /*subgroupSize=*/0, /*areInterleaved=*/true};

  /// The tiles across one band of columns.
  int64_t columns = 1;
  /// The extents of the part of the reduction that one loop iteration covers.
  Shape unrolled;
  Index thread;
  /// The tile's first vec4, with its rows counted in tiles along the last of their axes.
  Coordinates corner;
  /// The first row that the tile computes, and the first that it stores.
  Index firstRow, ownRow;
  /// It holds the results of a depthwise convolution, and then the partial sums.
  Value sharedArray;

  void run() {
    // Tiles are numbered by band of columns, then by the other axes, then by column.
    Extent across =
        work.componentAxis < 0 ? 1 : ceilDiv(work.vec4Extents[work.componentAxis], tileVec4s);
    int64_t widest =
        std::min(schedule.getColumns(), across.isFixed() ? INT64_MAX : kVaryingColumns);
    columns = ceilDiv(across.bound(), ceilDiv(across.bound(), widest));
    Extents grid = {ceilDiv(across, columns)};
    for (auto [axis, extent] : llvm::zip(llvm::seq(std::ssize(work.extents)), work.extents))
      grid.push_back(axis == work.componentAxis || llvm::is_contained(mAxes, axis) ? 1 : extent);
    if (!mAxes.empty())
      grid[1 + mAxes.back()] = ceilDiv(rowExtents.count(), tileRows);
    grid.push_back(columns);

    k.launch(teams.threads, ceilDiv(grid.count(), teams.count()), 0, maxGroups, [&](Index id) {
      thread = k.thread();
      Bound tile = {id * teams.count() + teams.teamOf(thread), grid.count()};
      Coordinates position = k.delinearize(tile.index, grid);
      corner.assign(position.begin() + 1, position.end() - 1);
      if (work.componentAxis >= 0)
        corner[work.componentAxis] = position.front() * columns * tileVec4s + position.back();
      firstRow = ownRow = mAxes.empty() ? k.space.constant(0) : corner[mAxes.back()] * tileRows;
      // A partial last tile moves back to overlap its neighbour, so that no read is out of range.
      if (schedule.getPeel())
        firstRow = moveBack(ownRow);

      Vals sums = work.anchor ? reduceTile() : Vals();
      if (split > 1)
        return reduceAndStore(sums, tile);
      // Inside the branch, this test would keep the sums in registers in both fp16 and f32.
      Val overflowed = findOverflow(k.space.constant(0), sums);
      k.when(k.mask(tile), [&] { storeTile(sums, overflowed); });
    });
  }

  /// Clamps a tile's first row. The scales of rounded activations are packed along the rows, so
  /// such a tile keeps to whole vec4s of them, even if it then ends a little past the last row.
  Index moveBack(Index row) {
    int64_t unit = dotBlockOf(work) && tileRows % kComponents == 0 ? kComponents : 1;
    int64_t starts = ceilDiv(rowExtents.count().bound() - tileRows, unit) + 1;
    return k.clamp(row.floorDiv(unit), starts) * unit;
  }

  /// Returns the result's coordinates for one vec4 of the tile. The tiles of a band are
  /// interleaved, so that neighbouring threads read and write adjacent vec4s.
  Coordinates coordinatesOf(Index vec4) {
    Coordinates at = corner;
    if (!mAxes.empty()) {
      Coordinates row = {firstRow + vec4.floorDiv(tileVec4s)};
      if (mAxes.size() > 1)
        row = k.space.delinearize(row[0], rowExtents);
      for (auto [axis, coordinate] : llvm::zip_equal(mAxes, row))
        at[axis] = coordinate;
    }
    if (work.componentAxis >= 0)
      at[work.componentAxis] =
          (at[work.componentAxis] + vec4 % tileVec4s * columns) * kComponents + k.component();
    return at;
  }

  Combiner combiner() const { return {work.definition.combiner, elementTypeOf(work.anchor)}; }

  Vals reduceTile() {
    // An iteration covers whole axes from the innermost on, or else a part of the innermost.
    const Shape &reduction = work.reduction;
    int64_t budget = schedule.getUnroll(), share = ceilDiv(reduction.back(), split);
    unrolled.assign(reduction.size(), 1);
    unrolled.back() = std::min(budget, split > 1 ? roundUp(share, kComponents) : share);
    for (size_t axis = unrolled.size() - 1; axis > 0 && unrolled[axis] == reduction[axis]; --axis)
      if (product(unrolled) * reduction[axis - 1] <= budget)
        unrolled[axis - 1] = reduction[axis - 1];
    Accumulator accumulator(k, combiner(), tileSize);
    accumulator.isRelaxed = schedule.getHalfSums();
    bool isSeparable = sharesDepthwise(schedule, work);
    if (int64_t vec4s = std::max(isSeparable ? tileRows * teams.threads : 0,
                                 split > 1 ? partialSums().size() : 0))
      sharedArray = k.shared(accumulator.sums[0].getType(), vec4s);
    if (isSeparable)
      buildSeparableLoops(accumulator);
    else
      buildLoops(accumulator, {});
    return accumulator.sums;
  }

  /// Returns the point of the anchor's iteration space at which a vec4 of the tile meets a channel.
  Coordinates pointAt(int64_t vec4, Index channel) {
    return pointAlongK(coordinatesOf(k.space.constant(vec4)), channel);
  }

  void buildSeparableLoops(Accumulator &accumulator) {
    Value left = work.definition.accesses[0].source;
    Index column = thread % columns;
    int64_t rounds = work.reduction.back() / (kComponents * columns * split);
    loopWith(k, rounds, accumulator.sums, [&](Index round) {
      Index first = (round * split + teams.memberOf(thread)) * columns;
      for (auto [row, vec4] : llvm::enumerate(convolveDepthwise(first + column)))
        k.write(sharedArray, thread + row * teams.threads, vec4);
      k.barrier();
      loopWith(k, columns, accumulator.sums, [&](Index step) {
        Index writer = thread.floorDiv(columns) * columns + step;
        for (int64_t row : llvm::seq(tileRows)) {
          Val channels = k.read(sharedArray, writer + row * teams.threads);
          for (int64_t component : llvm::seq(kComponents)) {
            group.bind(left, channels[component]);
            for (int64_t vec4 : llvm::seq(row * tileVec4s, (row + 1) * tileVec4s)) {
              Coordinates point = pointAt(vec4, (first + step) * kComponents + component);
              accumulator.add(vec4, group.bodyAt(work.definition, combiner().type, point));
            }
          }
        }
      });
      k.barrier();
    });
  }

  /// Returns one vec4 of the left operand's channels for each of the tile's rows. An iteration
  /// takes a line of the window, whose loads those rows mostly share.
  Vals convolveDepthwise(Index vec4) {
    const graph::Access &left = work.definition.accesses[0];
    graph::ConvOp depthwise = depthwiseOf(work);
    graph::Definition definition = depthwise.define();
    Shape window = definition.reduction.bounds();
    int64_t width = window.end()[-2];
    auto pointOf = [&](int64_t row) {
      return pointAt(row * tileVec4s, vec4 * kComponents + k.component());
    };
    Accumulator taps(k, {definition.combiner, elementTypeOf(depthwise)}, tileRows);
    loopWith(k, product(window) / width, taps.sums, [&](Index line) {
      for (int64_t tap : llvm::seq(width))
        for (int64_t row : llvm::seq(tileRows)) {
          auto point = joined<Coordinates>(compose(left.coordinates, pointOf(row)),
                                           k.space.delinearize(line * width + tap, window));
          taps.add(row, group.bodyAt(definition, elementTypeOf(depthwise), point));
        }
    });
    return llvm::map_to_vector(llvm::seq(tileRows), [&](int64_t row) {
      group.bind(depthwise, taps.sums[row]);
      return k.vec4(group.read(left, pointOf(row)));
    });
  }

  /// Builds the loops over the remaining reduction axes. `outer` has the coordinates of the others.
  void buildLoops(Accumulator &accumulator, const Coordinates &outer) {
    size_t axis = outer.size();
    bool isInnermost = axis + 1 == unrolled.size(), peels = isInnermost && schedule.getPeel();
    int64_t members = isInnermost ? split : 1, stride = unrolled[axis] * members;
    auto body = [&](Index i, bool isWhole) {
      Coordinates first = outer;
      first.push_back((members > 1 ? i * members + teams.memberOf(thread) : i) * unrolled[axis]);
      return isInnermost ? accumulate(accumulator, first, isWhole) : buildLoops(accumulator, first);
    };
    Extent extent = work.definition.reduction[axis];
    Extent count = peels ? floorDiv(extent, stride) : ceilDiv(extent, stride);
    loopWith(k, count, accumulator.sums, [&](Index i) { body(i, /*isWhole=*/peels); });
    if (peels && extent % stride != 0)
      body(count.toIndex(work.context), /*isWhole=*/false);
  }

  /// Builds one iteration. A whole one needs no bounds check along the innermost axis.
  void accumulate(Accumulator &accumulator, ArrayRef<Index> first, bool isWhole) {
    if (int64_t block = dotBlockOf(work); block && isWhole && unrolled.back() % block == 0) {
      for (int64_t start = 0; start < unrolled.back(); start += block)
        for (int64_t vec4 : llvm::seq(tileSize))
          accumulator.add(vec4, multiplyBlock(k, group, work, coordinatesOf(k.space.constant(vec4)),
                                              first.back() + start));
      return;
    }
    for (int64_t position : llvm::seq(product(unrolled))) {
      Coordinates element = k.space.delinearize(k.space.constant(position), unrolled);
      for (auto [coordinate, start] : llvm::zip_equal(element, first))
        coordinate = start + coordinate;
      if (schedule.getPeel() &&
          k.space.range(element.back()).min >= work.definition.reduction.back().bound())
        continue;
      Bounds bounds = boundsOf(element, work.definition.reduction);
      Val exists = k.mask(ArrayRef(bounds).drop_back(isWhole ? 1 : 0));
      for (int64_t vec4 : llvm::seq(tileSize)) {
        auto point = joined<Coordinates>(coordinatesOf(k.space.constant(vec4)), element);
        accumulator.add(vec4, group.bodyAt(work.definition, combiner().type, point), exists);
      }
    }
  }

  /// A tile that has moved back does not store the rows that overlap its neighbour.
  void store(Index vec4, Val value) {
    bool hasMoved = k.space.simplify(firstRow) != k.space.simplify(ownRow);
    Val isOwn =
        hasMoved ? k.mask({{firstRow - ownRow + vec4.floorDiv(tileVec4s), tileRows}}) : Val();
    k.when(isOwn, [&] { group.storeResult(coordinatesOf(vec4), value); });
  }

  /// Tests the sums of the tile's vec4s from `first` on. Returns null unless they are in fp16.
  Val findOverflow(Index first, ArrayRef<Val> sums) {
    if (!schedule.getHalfSums())
      return {};
    return group.getChecks().findOverflowedSums(
        work.anchor, sums, [&](int64_t vec4) { return coordinatesOf(first + vec4); });
  }

  void storeTile(ArrayRef<Val> sums, Val overflowed) {
    int64_t batch = tileSize <= kWholeVec4s ? tileSize : kBatchVec4s;
    for (int64_t first = 0; first < tileSize; first += batch) {
      // All the batch's loads come before its first store, so that they overlap.
      auto vec4s = llvm::seq(first, std::min(first + batch, tileSize));
      Vals results = llvm::map_to_vector(vec4s, [&](int64_t vec4) {
        if (work.anchor)
          group.bind(work.anchor, sums[vec4]);
        return group.resultAt(coordinatesOf(k.space.constant(vec4)));
      });
      for (int64_t vec4 : vec4s)
        store(k.space.constant(vec4), results[vec4 - first]);
    }
    group.getChecks().flagSums(overflowed);
  }

  PartialResults partialSums() const {
    return {std::min(tileSize, kRoundVec4s), split, teams.count()};
  }

  /// Reduces the sums across the team, whose members each store some of the tile's vec4s.
  void reduceAndStore(ArrayRef<Val> sums, const Bound &tileExists) {
    PartialResults layout = partialSums();
    WorkgroupReduce totals(k, teams, thread, layout, combiner(), sharedArray);
    for (int64_t done = 0; done < tileSize; done += layout.outer) {
      int64_t count = std::min(layout.outer, tileSize - done);
      if (done > 0)
        k.barrier();
      totals.write(sums.slice(done, count));
      totals.reduce();
      for (int64_t first = 0; first < count; first += split) {
        Index own = teams.memberOf(thread) + first, vec4 = own + done;
        k.when(k.mask({tileExists, {own, count}}), [&] {
          Val sum = totals.read(teams.teamOf(thread), own);
          group.bind(work.anchor, sum);
          store(vec4, group.resultAt(coordinatesOf(vec4)));
          group.getChecks().flagSums(findOverflow(vec4, sum));
        });
      }
    }
  }
};

} // namespace

void generate(const KernelContext &context, TilesAttr schedule) {
  TileGenerator{context, schedule}.run();
}

} // namespace pumice::codegen
