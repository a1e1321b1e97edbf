// Register tiles: convolutions of every kind, matrix products, pooling and element-wise groups.
//
// Nothing here is particular to one of them. A thread evaluates the anchor's body for each texel of
// its tile and each term of a step, and the loads that these have in common merge. With a tile of
// one texel it is the fallback, which runs on any device.

#include "Generators.h"

namespace pumice::schedule {
namespace {

using namespace kernel;

/// Where the width varies, a narrow band leaves few threads idle at its end.
constexpr int64_t kVaryingColumns = 8;

class TileGenerator : KernelContext {
public:
  TileGenerator(const KernelContext &context, TilesAttr schedule)
      : KernelContext(context), schedule(schedule), reduction(work.reduction),
        tileRows(work.rowAxis < 0 ? 1 : std::min(schedule.getRows(), work.domain[work.rowAxis])),
        tileTexels(std::min(schedule.getTexels(), work.texelsAcross())),
        tileSize(tileRows * tileTexels), split(work.anchor ? schedule.getSplit() : 1),
        tilesPerGroup(schedule.getThreads() / split) {}

  void run() {
    // Tiles are numbered by band of columns, then by the other axes, then by column.
    Extent across = work.laneAxis < 0 ? 1 : ceilDiv(work.texelExtents[work.laneAxis], tileTexels);
    int64_t widest =
        std::min(schedule.getColumns(), across.isFixed() ? INT64_MAX : kVaryingColumns);
    columns = ceilDiv(across.bound(), ceilDiv(across.bound(), widest));
    Extents grid = {ceilDiv(across, columns)};
    for (auto [axis, extent] : llvm::zip(llvm::seq(std::ssize(work.extents)), work.extents))
      grid.push_back(axis == work.laneAxis  ? 1
                     : axis == work.rowAxis ? ceilDiv(extent, tileRows)
                                            : extent);
    grid.push_back(columns);
    Extent tiles = grid.count();

    k.launch(schedule.getThreads(), ceilDiv(tiles, tilesPerGroup), 0, maxGroups, [&](Index id) {
      Index thread = k.thread();
      slot = thread % tilesPerGroup;
      part = thread.floorDiv(tilesPerGroup);
      Index tile = id * tilesPerGroup + slot;
      Coordinates position = k.delinearize(tile, grid);
      corner.assign(position.begin() + 1, position.end() - 1);
      if (work.laneAxis >= 0)
        corner[work.laneAxis] = position.front() * columns * tileTexels + position.back();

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
    if (work.rowAxis >= 0)
      at[work.rowAxis] = at[work.rowAxis] * tileRows + texel.floorDiv(tileTexels);
    if (work.laneAxis >= 0)
      at[work.laneAxis] = (at[work.laneAxis] + texel % tileTexels * columns) * kLanes + k.lane();
    return at;
  }
  Coordinates texelAt(int64_t texel) { return texelAt(k.space.constant(texel)); }

  Val combine(Val a, Val b) const {
    return applyFunction(work.definition.combiner, elementTypeOf(work.anchor), {a, b});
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
      step.back() = std::min(budget, roundUp(step.back(), kLanes));
    for (size_t axis = step.size() - 1; axis > 0 && step[axis] == reduction[axis]; --axis)
      if (product(step) * reduction[axis - 1] <= budget)
        step[axis - 1] = reduction[axis - 1];
    return reduceFrom({}, Vals(tileSize, k.texel(identity())));
  }

  /// Loops over the reduction axes that `first`, the step's first term, does not have yet.
  Vals reduceFrom(const Coordinates &first, const Vals &sums) {
    size_t axis = first.size();
    if (axis == reduction.size())
      return reduceStep(first, sums);
    int64_t parts = axis + 1 == reduction.size() ? split : 1;
    return k.loop(ceilDiv(work.definition.reduction[axis], step[axis] * parts), sums,
                  [&](Index i, const Vals &partial) {
                    Coordinates next = first;
                    next.push_back((parts > 1 ? i * parts + part : i) * step[axis]);
                    return reduceFrom(next, partial);
                  });
  }

  Vals reduceStep(ArrayRef<Index> first, Vals sums) {
    for (int64_t position : llvm::seq(product(step))) {
      Coordinates term = k.space.delinearize(k.space.constant(position), step);
      for (auto [coordinate, start] : llvm::zip_equal(term, first))
        coordinate = start + coordinate;
      Val exists = k.mask(boundsOf(term, work.definition.reduction));
      for (auto [texel, sum] : llvm::zip(llvm::seq(tileSize), sums)) {
        Coordinates point = texelAt(texel);
        point.append(term);
        Val value = group.bodyAt(work.definition, elementTypeOf(work.anchor), point);
        sum = combine(sum, exists ? select(exists, value, identity()) : value);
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
        group.storeResult(texelAt(texel), results[texel]);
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
        group.storeResult(texelAt(texel), group.resultAt(texelAt(texel)));
      });
    }
  }

  TilesAttr schedule;
  const Shape &reduction;
  int64_t tileRows, tileTexels, tileSize, split, tilesPerGroup;
  /// The tiles across one band.
  int64_t columns = 1;
  /// The extents of one loop step.
  Shape step;
  /// The thread's tile within its workgroup, and its share of that tile's reduction.
  Index slot, part;
  /// The tile's first texel, with the row axis counted in tiles.
  Coordinates corner;
};

} // namespace

void generate(const KernelContext &context, TilesAttr schedule) {
  TileGenerator(context, schedule).run();
}

} // namespace pumice::schedule
