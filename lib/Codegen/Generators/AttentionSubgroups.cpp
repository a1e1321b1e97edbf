// FlashAttention-2 on fragments whose layout is known. Each subgroup keeps its queries, its scores,
// their softmax and its output in registers. The workgroup shares only the keys and the values.
//
// For each block of keys:
//   1. The keys and values go to shared memory, and the loads of the next block are issued.
//   2. Each subgroup multiplies its queries by its part of the keys, unless a mask hides them all.
//   3. It scales and masks the scores. A block that lies wholly before a causal mask and the last
//      key is spared those two tests.
//   4. Each quad finds its rows' maxima by shuffles, and rescales their output.
//   5. The weights are packed, which makes them a left operand, and multiply the values.
// Subgroups that took different keys for the same rows then merge through shared memory.
//
// Heads that share their keys are interleaved in the rows, so a few tokens still fill a fragment.
// The keys of each 16 lines are permuted, so that a thread's scores are whole vec4s.

#include "../Parts/AttentionKernel.h"

#include "pumice/Kernel/Narrow.h"

namespace pumice::codegen {
namespace {

using namespace kernel;
using enum AttentionSubgroupsAttr::Axis;

struct SubgroupAttentionGenerator : AttentionKernel {
  AttentionSubgroupsAttr schedule;
  /// The first of the workgroup's heads, and its first line among their interleaved rows.
  Coordinates firstHead;
  Index firstLine;
  int64_t heads;

  SubgroupAttentionTiles tiles{schedule, attention};
  ArrayRef<int64_t> subgroups = schedule.getSubgroups(), fragments = schedule.getFragments();
  int64_t blockSize = schedule.getTile(Keys);
  /// A thread has part of two rows in each fragment, and of a vec4 for each 16 features.
  int64_t rows = 2 * fragments[Queries], vec4s = tiles.values.vectors / 2;

  Index zero = k.space.constant(0), inSubgroup = k.subgroupThread();
  Index quad = inSubgroup.floorDiv(kQuadSize), member = inSubgroup % kQuadSize;
  Coordinates subgroup = k.space.delinearize(k.subgroup(), subgroups);
  TileMemory memory{k, k.subgroup() * kFragmentThreads + inSubgroup, schedule.getThreads(),
                    tiles.size};
  /// The subgroup's first lines in the tiles of the queries and of the keys.
  Index top = subgroup[Queries] * fragments[Queries] * kFragmentSide;
  Index left = subgroup[Keys] * fragments[Keys] * kFragmentSide;
  KeyRange range = visibleKeys(rowAt(zero + (tiles.queries.lines - 1)));

  /// The lhs of the queries, for each 16 features.
  SmallVector<Vals, 4> queries;
  FragmentAccumulator output{k, k.f32, fragments[Queries], vec4s};
  std::vector<OnlineSoftmax> softmaxes{static_cast<size_t>(rows), OnlineSoftmax{k}};

  void run() {
    skipBlocksBefore(rowAt(zero), blockSize);
    TileLoader queryLoader = loaderOf(Operand::Queries, tiles.queries);
    TileLoader keyLoader = loaderOf(Operand::Keys, tiles.keys);
    TileLoader valueLoader = loaderOf(Operand::Values, tiles.values);
    Vals pendingQueries = queryLoader.issueLoads(zero);
    Vals keys = keyLoader.issueLoads(ownBlock(zero));
    Vals values = valueLoader.issueLoads(ownBlock(zero));
    queryLoader.finishLoads(pendingQueries);
    k.barrier();
    for (int64_t vector = 0; vector < tiles.queries.vectors; vector += 2)
      queries.push_back(llvm::map_to_vector(llvm::seq(fragments[Queries]), [&](int64_t row) {
        return load(tiles.queries, top + row * kFragmentSide, vector, zero, Operand::Queries);
      }));
    k.barrier();

    forEachBlock(range.end, blockSize, std::tie(output.sums, softmaxes, keys, values),
                 [&](Index block) {
                   Index buffer = (block - ownBlock(zero)).floorDiv(splits()) %
                                  countBuffers(schedule) * tiles.values.end();
                   keyLoader.finishLoads(keys, buffer);
                   valueLoader.finishLoads(values, buffer);
                   k.barrier();
                   keys = keyLoader.issueLoads(block + splits());
                   values = valueLoader.issueLoads(block + splits());
                   attendBlock(block * blockSize, buffer);
                   if (!schedule.getDoubleBuffer())
                     k.barrier();
                 });
    storeTile();
  }

  Coordinates rowAt(Index line) const {
    Coordinates row = firstHead;
    if (heads > 1)
      row.back() = row.back() + (firstLine + line) % heads;
    row.push_back((firstLine + line).floorDiv(heads));
    return row;
  }
  Coordinates ownRow(Index row) const { return rowAt(top + row * kQuads + quad); }

  TileLoader loaderOf(Operand operand, const SharedTile &tile) {
    auto locate = [this, operand](Index block, Index line, Index feature) {
      if (operand == Operand::Queries)
        return queryAt(rowAt(line), feature);
      // Member t gets the scores of lines 2t, 2t + 1, 2t + 8 and 2t + 9, which are keys 4t and on.
      Index key = line.floorDiv(kFragmentSide) * kFragmentSide +
                  (line % kQuads).floorDiv(2) * kComponents + line.floorDiv(kQuads) % 2 * 2 +
                  line % 2;
      auto row = joined<Coordinates>(firstHead, zero);
      return sourceOf(operand, row, clampKey(range, block * blockSize + key), feature);
    };
    return {group, memory, tile, accessOf(operand), /*defers=*/true, locate};
  }

  Val load(const SharedTile &tile, Index line, int64_t vector, Index buffer,
           Operand operand) const {
    return k.make<FragmentLoadOp>(VectorType::get(kComponents, k.i32), memory.array,
                                  k.emit(buffer + tile.at(line, zero + vector)), tile.stride(),
                                  operand != Operand::Queries, operand == Operand::Values);
  }

  /// Adds the products of each lhs and a pair of rhs to a column of a grid of sums.
  void multiplyAdd(FragmentAccumulator &sums, ArrayRef<Val> lhs, Val pair, int64_t column) const {
    for (int64_t half : {0, 1})
      for (int64_t row : llvm::seq(fragments[Queries]))
        sums.multiplyAdd(row, 2 * column + half, lhs[row], pair, half);
  }

  Val acrossQuad(Combiner combiner, Val value) const {
    for (int64_t bit : {1, 2})
      value = combiner(value, k.make<SubgroupShuffleOp>(k.f32, value, bit));
    return value;
  }

  /// Calls visit(row, first key) for each of this thread's vec4s of scores, row by row.
  void forEachVec4(Index firstKey, function_ref<void(const Coordinates &, Index)> visit) const {
    for (int64_t row : llvm::seq(rows))
      for (int64_t column : llvm::seq(fragments[Keys]))
        visit(ownRow(zero + row), firstKey + left + column * kFragmentSide + member * kComponents);
  }

  /// Returns whether any of the subgroup's rows sees one of its keys, or null if that is not worth
  /// asking. The loop's bounds already leave out most blocks that a causal mask or a window hides.
  Val isAnyVisible(Index firstKey) {
    if (causalBound || window || attention.keys().bound() <= blockSize)
      return {};
    Val masked;
    forEachVec4(firstKey, [&](const Coordinates &row, Index key) {
      if (Val some = areMasked(row, key))
        masked = masked ? masked & some : some;
    });
    if (!masked)
      return {};
    return k.make<SubgroupAnyOp>(k.i1, (masked[0] & masked[1] & masked[2] & masked[3]) ^ 1);
  }

  void attendBlock(Index firstKey, Index buffer) {
    whenWith(k, isAnyVisible(firstKey), std::tie(output.sums, softmaxes), [&] {
      if (!causalBound)
        forEachVec4(firstKey, [&](const Coordinates &row, Index key) { prepareScores(row, key); });
      Vals scores = multiplyKeys(buffer);
      applyMasks(scores, firstKey);
      for (int64_t row : llvm::seq(rows))
        weigh(MutableArrayRef(scores).slice(row * fragments[Keys], fragments[Keys]), row);
      multiplyValues(scores, buffer);
    });
  }

  /// Returns the vec4s of dot products, in the order of forEachVec4().
  Vals multiplyKeys(Index buffer) const {
    FragmentAccumulator sums(k, k.f32, fragments[Queries], fragments[Keys]);
    Vals products;
    for (int64_t slice : llvm::seq(std::ssize(queries)))
      for (int64_t column : llvm::seq(fragments[Keys]))
        multiplyAdd(
            sums, queries[slice],
            load(tiles.keys, left + column * kFragmentSide, 2 * slice, buffer, Operand::Keys),
            column);
    for (int64_t row : llvm::seq(rows))
      for (int64_t column : llvm::seq(fragments[Keys]))
        products.push_back(sums.vec4At(row, column));
    return products;
  }

  void applyMasks(Vals &scores, Index firstKey) {
    auto apply = [&](bool areVisible) {
      Val *next = scores.begin();
      forEachVec4(firstKey, [&](const Coordinates &row, Index key) {
        *next = areVisible ? visibleScoresOf(row, key, *next) : scoresOf(row, key, *next);
        ++next;
      });
    };
    if (window || attention.keys().bound() <= blockSize ||
        (!causalBound && attention.keys() % blockSize == 0))
      return apply(/*areVisible=*/false);
    Val isInterior = lessEqual(k.emit(firstKey + blockSize), k.emit(visibleKeys(rowAt(zero)).end));
    whenWith(k, isInterior ^ 1, scores, [&] { apply(/*areVisible=*/false); });
    whenWith(k, isInterior, scores, [&] { apply(/*areVisible=*/true); });
  }

  /// Turns a row's scores into weights. Each member of the quad keeps its own part of their sum.
  void weigh(MutableArrayRef<Val> scores, int64_t row) {
    OnlineSoftmax &softmax = softmaxes[row];
    for (Val some : scores)
      softmax.raiseMax(k.vec4(some));
    softmax.rowMax = acrossQuad(Combiner::softmaxMax(k), softmax.rowMax);
    output.scaleRow(row, softmax.rescale());
    for (Val &some : scores)
      some = softmax.weigh(k.vec4(some));
  }

  void multiplyValues(ArrayRef<Val> weights, Index buffer) {
    for (int64_t column : llvm::seq(fragments[Keys])) {
      Vals lhs;
      for (int64_t row = 0; row < rows; row += 2) {
        Vals upper = packHalves(weights[row * fragments[Keys] + column]);
        Vals lower = packHalves(weights[(row + 1) * fragments[Keys] + column]);
        lhs.push_back(k.vector({upper[0], lower[0], upper[1], lower[1]}));
      }
      for (int64_t vec4 : llvm::seq(vec4s))
        multiplyAdd(
            output, lhs,
            load(tiles.values, left + column * kFragmentSide, 2 * vec4, buffer, Operand::Values),
            vec4);
    }
  }

  /// A thread holds two pairs of features that are 8 apart. Neighbours swap one pair, which gives
  /// each the vec4 at featureOf().
  Val outputOf(int64_t row, int64_t vec4) const {
    Val own = output.vec4At(row, vec4), isEven = k.mask(Bound{member % 2, 1});
    Vals low, high;
    for (int64_t i : {0, 1}) {
      Val other = k.make<SubgroupShuffleOp>(k.f32, select(isEven, own[i + 2], own[i]), 1);
      low.push_back(select(isEven, own[i], other));
      high.push_back(select(isEven, other, own[i + 2]));
    }
    return k.vector({low[0], low[1], high[0], high[1]});
  }
  Index featureOf(Index vec4) const {
    return vec4 * kFragmentSide + member % 2 * kQuads + member.floorDiv(2) * kComponents;
  }

  void storeTile() {
    for (OnlineSoftmax &softmax : softmaxes)
      softmax.sum = acrossQuad(Combiner::sum(k), softmax.sum);
    if (subgroups[Keys] > 1)
      return mergeAndStore();
    for (int64_t row : llvm::seq(rows))
      for (int64_t vec4 : llvm::seq(vec4s))
        finish(ownRow(zero + row), featureOf(zero + vec4), outputOf(row, vec4),
               softmaxes[row].statistics(), /*condition=*/{});
  }

  /// Each thread writes a record for each row: its vec4s, and then the statistics. The subgroups
  /// along the keys then take the vec4s by turns.
  void mergeAndStore() {
    auto addressOf = [&](Index part, Index row, Index vec4) {
      Index record = (subgroup[Queries] * subgroups[Keys] + part) * rows + row;
      return (record * (vec4s + 1) + vec4) * kFragmentThreads + inSubgroup;
    };
    if (schedule.getDoubleBuffer())
      k.barrier();
    for (int64_t row : llvm::seq(rows))
      for (int64_t vec4 : llvm::seq(vec4s + 1))
        k.write(memory.array, addressOf(subgroup[Keys], zero + row, zero + vec4),
                bitsOf(vec4 < vec4s ? outputOf(row, vec4) : softmaxes[row].statistics()));
    k.barrier();
    for (int64_t first = 0; first < rows * vec4s; first += subgroups[Keys]) {
      Bound isOwn = {subgroup[Keys] + first, rows * vec4s};
      Index number = k.clamp(isOwn.index, rows * vec4s), row = number.floorDiv(vec4s);
      auto read = [&](int64_t part, Index vec4) {
        return memory.readFloats(addressOf(zero + part, row, vec4));
      };
      OnlineSoftmax softmax{k};
      Val merged =
          softmax.merge(llvm::map_to_vector(llvm::seq(subgroups[Keys]),
                                            [&](int64_t part) { return read(part, zero + vec4s); }),
                        [&](int64_t part) { return read(part, number % vec4s); });
      finish(ownRow(row), featureOf(number % vec4s), merged, softmax.statistics(), k.mask(isOwn));
    }
  }
};

} // namespace

void generate(const KernelContext &context, AttentionSubgroupsAttr schedule) {
  AttentionKernel base{context};
  int64_t heads = countInterleavedHeads(base.attention);
  base.launchTiles(
      schedule.getThreads(), schedule.getTile(Queries), heads, kFragmentThreads,
      [&](const Coordinates &corner) {
        Coordinates firstHead(ArrayRef(corner).drop_back());
        SubgroupAttentionGenerator{base, schedule, firstHead, corner.back(), heads}.run();
      });
}

} // namespace pumice::codegen
