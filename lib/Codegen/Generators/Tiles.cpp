// Register tiles: convolutions of every kind, matrix products, pooling and element-wise groups.
//
// Nothing here is particular to one of them. A thread evaluates the anchor's body for each texel of
// its tile and each term of a step, and the loads that these have in common merge. With a tile of
// one texel it is the fallback, which runs on any device.

#include "Generators.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// Where the width varies, a narrow band leaves few threads idle at its end.
constexpr int64_t kVaryingColumns = 8;

Shape rowAxesOf(const Workload &work, TilesAttr schedule) {
  if (schedule.getFlat())
    return work.product->rowAxes;
  return work.rowAxis < 0 ? Shape() : Shape{work.rowAxis};
}

class TileGenerator : KernelContext {
public:
  TileGenerator(const KernelContext &context, TilesAttr schedule)
      : KernelContext(context), schedule(schedule), reduction(work.reduction),
        rowAxes(rowAxesOf(work, schedule)), rowExtents(along(rowAxes, work.extents)),
        tileRows(std::min(schedule.getRows(), rowExtents.count().bound())),
        tileTexels(std::min(schedule.getTexels(), work.texelsAcross())),
        tileSize(tileRows * tileTexels), split(work.anchor ? schedule.getSplit() : 1),
        tilesPerGroup(schedule.getThreads() / split) {}

  void run() {
    // Tiles are numbered by band of columns, then by the other axes, then by column.
    Extent across =
        work.componentAxis < 0 ? 1 : ceilDiv(work.texelExtents[work.componentAxis], tileTexels);
    int64_t widest =
        std::min(schedule.getColumns(), across.isFixed() ? INT64_MAX : kVaryingColumns);
    columns = ceilDiv(across.bound(), ceilDiv(across.bound(), widest));
    Extents grid = {ceilDiv(across, columns)};
    for (auto [axis, extent] : llvm::zip(llvm::seq(std::ssize(work.extents)), work.extents))
      grid.push_back(axis == work.componentAxis || llvm::is_contained(rowAxes, axis) ? 1 : extent);
    if (!rowAxes.empty())
      grid[1 + rowAxes.back()] = ceilDiv(rowExtents.count(), tileRows);
    grid.push_back(columns);
    Extent tiles = grid.count();

    k.launch(schedule.getThreads(), ceilDiv(tiles, tilesPerGroup), 0, maxGroups, [&](Index id) {
      Index thread = k.thread();
      slot = thread % tilesPerGroup;
      part = thread.floorDiv(tilesPerGroup);
      Index tile = id * tilesPerGroup + slot;
      Coordinates position = k.delinearize(tile, grid);
      corner.assign(position.begin() + 1, position.end() - 1);
      if (work.componentAxis >= 0)
        corner[work.componentAxis] = position.front() * columns * tileTexels + position.back();

      firstRow = ownRow = rowAxes.empty() ? k.space.constant(0) : corner[rowAxes.back()] * tileRows;
      // The last tile of a line moves back into it, so that no read is out of range.
      if (schedule.getPeel())
        firstRow = k.clamp(ownRow, rowExtents.count().bound() - tileRows + 1);

      Vals sums = work.anchor ? reduceTile() : Vals();
      if (split > 1)
        finishTogether(sums, {tile, tiles});
      else
        finish(sums, {tile, tiles});
    });
  }

private:
  /// The result's coordinates for one texel of the tile. The tiles of a band are interleaved, so
  /// that neighbouring threads read and write neighbouring texels.
  Coordinates texelAt(Index texel) {
    Coordinates at = corner;
    if (!rowAxes.empty()) {
      Coordinates row = {firstRow + texel.floorDiv(tileTexels)};
      if (rowAxes.size() > 1)
        row = k.space.delinearize(row[0], rowExtents);
      for (auto [axis, coordinate] : llvm::zip_equal(rowAxes, row))
        at[axis] = coordinate;
    }
    if (work.componentAxis >= 0)
      at[work.componentAxis] =
          (at[work.componentAxis] + texel % tileTexels * columns) * kComponents + k.component();
    return at;
  }
  Coordinates texelAt(int64_t texel) { return texelAt(k.space.constant(texel)); }

  /// A tile that has moved back leaves its first rows to its neighbour.
  void store(Index texel, Val value) {
    bool hasMoved = k.space.simplify(firstRow) != k.space.simplify(ownRow);
    Bound isOwn = {firstRow - ownRow + texel.floorDiv(tileTexels), tileRows};
    k.when(hasMoved ? k.mask(isOwn) : Val(), [&] { group.storeResult(texelAt(texel), value); });
  }

  Val combine(Val a, Val b) const {
    return applyFunction(work.definition.combiner, elementTypeOf(work.anchor), {a, b});
  }
  Val relaxed(Val value) const {
    Operation *op = value.getDefiningOp();
    if (schedule.getHalfSums() && isa_and_present<arith::AddFOp, arith::MulFOp>(op))
      op->setAttr(kRelaxed, UnitAttr::get(work.context));
    return value;
  }
  Val identity() {
    return k.constant(graph::identityOf(work.definition.combiner, elementTypeOf(work.anchor)));
  }

  Vals reduceTile() {
    // A step takes whole axes from the innermost on, or else a part of the innermost.
    int64_t budget = schedule.getUnroll();
    step.assign(reduction.size(), 1);
    step.back() = std::min(budget, ceilDiv(reduction.back(), split));
    if (split > 1)
      step.back() = std::min(budget, roundUp(step.back(), kComponents));
    for (size_t axis = step.size() - 1; axis > 0 && step[axis] == reduction[axis]; --axis)
      if (product(step) * reduction[axis - 1] <= budget)
        step[axis - 1] = reduction[axis - 1];
    return reduceFrom({}, Vals(tileSize, k.texel(identity())));
  }

  /// Loops over the reduction axes that `first`, the step's first term, does not have yet.
  Vals reduceFrom(const Coordinates &first, const Vals &sums) {
    size_t axis = first.size();
    bool isInnermost = axis + 1 == reduction.size();
    int64_t parts = isInnermost ? split : 1;
    auto stepAt = [&](Index i, const Vals &partial, bool isWhole) {
      Coordinates next = first;
      next.push_back((parts > 1 ? i * parts + part : i) * step[axis]);
      return isInnermost ? reduceStep(next, partial, isWhole) : reduceFrom(next, partial);
    };
    Extent extent = work.definition.reduction[axis];
    int64_t stride = step[axis] * parts;
    bool peels = isInnermost && schedule.getPeel();
    Extent count = peels ? floorDiv(extent, stride) : ceilDiv(extent, stride);
    Vals result = k.loop(count, sums,
                         [&](Index i, const Vals &partial) { return stepAt(i, partial, peels); });
    if (!peels || extent % stride == 0)
      return result;
    return stepAt(count.toIndex(work.context), result, /*isWhole=*/false);
  }

  /// In a whole step, every term along the innermost axis is known to exist.
  Vals reduceStep(ArrayRef<Index> first, Vals sums, bool isWhole) {
    for (int64_t position : llvm::seq(product(step))) {
      Coordinates term = k.space.delinearize(k.space.constant(position), step);
      for (auto [coordinate, start] : llvm::zip_equal(term, first))
        coordinate = start + coordinate;
      if (schedule.getPeel() &&
          k.space.range(term.back()).min >= work.definition.reduction.back().bound())
        continue;
      Bounds bounds = boundsOf(term, work.definition.reduction);
      Val exists = k.mask(ArrayRef(bounds).drop_back(isWhole ? 1 : 0));
      for (auto [texel, sum] : llvm::zip(llvm::seq(tileSize), sums)) {
        Coordinates point = texelAt(texel);
        point.append(term);
        Val value = relaxed(group.bodyAt(work.definition, elementTypeOf(work.anchor), point));
        sum = relaxed(combine(sum, exists ? select(exists, value, identity()) : value));
      }
    }
    return sums;
  }

  void finish(ArrayRef<Val> sums, const Bound &tileExists) {
    k.when(k.mask(tileExists), [&] {
      // All the loads come before the first store, so that they overlap.
      Vals results;
      for (int64_t texel : llvm::seq(tileSize)) {
        if (work.anchor)
          group.bind(work.anchor, sums[texel]);
        results.push_back(group.resultAt(texelAt(texel)));
      }
      for (int64_t texel : llvm::seq(tileSize))
        store(k.space.constant(texel), results[texel]);
    });
  }

  /// The threads that share a tile exchange their sums, and each finishes some of its texels.
  void finishTogether(ArrayRef<Val> sums, const Bound &tileExists) {
    Value partials = k.shared(sums[0].getType(), tileSize * schedule.getThreads());
    auto placeOf = [&](Index texel, Index owner) {
      return (texel * split + owner) * tilesPerGroup + slot;
    };
    for (int64_t texel : llvm::seq(tileSize))
      k.write(partials, placeOf(k.space.constant(texel), part), sums[texel]);
    k.barrier();
    for (int64_t round : llvm::seq(ceilDiv(tileSize, split))) {
      Index texel = part + round * split;
      k.when(k.mask({tileExists, {texel, tileSize}}), [&] {
        Val sum = k.read(partials, placeOf(texel, k.space.constant(0)));
        for (int64_t owner : llvm::seq<int64_t>(1, split))
          sum = combine(sum, k.read(partials, placeOf(texel, k.space.constant(owner))));
        group.bind(work.anchor, sum);
        store(texel, group.resultAt(texelAt(texel)));
      });
    }
  }

  TilesAttr schedule;
  const Shape &reduction;
  /// The axes through which a tile's rows run.
  Shape rowAxes;
  Extents rowExtents;
  int64_t tileRows, tileTexels, tileSize, split, tilesPerGroup;
  /// The tiles across one band.
  int64_t columns = 1;
  /// The extents of one loop step.
  Shape step;
  /// The thread's tile within its workgroup, and its share of that tile's reduction.
  Index slot, part;
  /// The tile's first texel, with its rows counted in tiles along the last of their axes.
  Coordinates corner;
  /// The first row that the tile computes, and the first that it stores.
  Index firstRow, ownRow;
};

} // namespace

void generate(const KernelContext &context, TilesAttr schedule) {
  TileGenerator(context, schedule).run();
}

} // namespace pumice::codegen
