// FlashAttention on cooperative matrices. A workgroup takes a tile of queries.
//
// The queries and the output stay in fragments. For each block of keys:
//   1. The keys go to shared memory, and the loads of the next block's keys are issued.
//   2. The subgroups multiply queries by keys, and store the scores to shared memory.
//   3. The values replace the keys, and their next loads are issued. A team of threads masks each
//      row of scores, updates its online softmax, and overwrites the row with f16 weights.
//   4. The subgroups rescale the output, and add weights times values to it.
// The output then goes through shared memory to the epilogue.

#include "../Parts/AttentionKernel.h"
#include "../Parts/WorkgroupReduce.h"
#include "pumice/Kernel/Narrow.h"

namespace pumice::codegen {
namespace {

using namespace kernel;
using enum AttentionMatricesAttr::Axis;

constexpr size_t kN = MatricesAttr::N, kK = MatricesAttr::K;

struct MatrixAttentionGenerator : AttentionKernel {
  AttentionMatricesAttr schedule;
  /// The tile's first row.
  Coordinates corner;

  MatrixAttentionTiles tiles{schedule, attention};
  ArrayRef<int64_t> shape = schedule.getShape(), fragments = schedule.getFragments();
  ArrayRef<int64_t> subgroups = schedule.getSubgroups();
  MatrixTypes types{k.f32, shape};
  /// The tile of scores is `height` queries by `length` keys, with a team for each query.
  int64_t height = schedule.getTile(Queries), length = schedule.getTile(Keys);
  Teams teams{schedule.getThreads(), schedule.getThreads() / height, 0, /*areInterleaved=*/true};
  /// The subgroups along the keys divide the output's fragments among them. Some may get none.
  int64_t featureFragments = ceilDiv(attention.valueSize(), shape[kN]);
  int64_t ownFeatureFragments = ceilDiv(featureFragments, subgroups[Keys]);
  bool hasOneBlock = attention.keys().bound() <= length;

  Index thread = k.thread(), ownRow = teams.teamOf(thread), member = teams.memberOf(thread);
  Coordinates subgroup = k.space.delinearize(k.subgroup(), subgroups);
  TileMemory memory{k, thread, teams.threads, tiles.size()};
  /// A float for each thread, through which teams reduce their row's maximum and sum.
  Value partials = k.shared(k.f32, teams.threads);
  KeyRange range = visibleKeys(rowAt(k.space.constant(height - 1)));

  void run() {
    if (!hasOneBlock)
      skipBlocksBefore(corner, length);
    Index first = firstBlock;
    TileLoader queryLoader = loaderOf(Operand::Queries, tiles.queries);
    TileLoader keyLoader = loaderOf(Operand::Keys, tiles.keys);
    TileLoader valueLoader = loaderOf(Operand::Values, tiles.values);
    Vals pendingQueries = queryLoader.issueLoads(first);
    OnlineSoftmax softmax{k};
    MatrixAccumulator output(k, types, fragments[Queries], ownFeatureFragments);
    Vals keys = keyLoader.issueLoads(first), values = valueLoader.issueLoads(first);
    if (hasOneBlock)
      prepareBlock(first);
    queryLoader.finishLoads(pendingQueries);
    k.barrier();
    SmallVector<Vals, 4> queries;
    for (int64_t feature = 0; feature < attention.keySize(); feature += shape[kK])
      queries.push_back(loadRows(tiles.queries, feature));

    forEachBlock(range.end, length, std::tie(softmax, output.sums, keys, values), [&](Index block) {
      keyLoader.finishLoads(keys);
      prepareBlock(block);
      keys = keyLoader.issueLoads(block + 1);
      k.barrier();
      multiplyKeys(queries);
      k.barrier();
      valueLoader.finishLoads(values);
      values = valueLoader.issueLoads(block + 1);
      weighScores(softmax, block);
      k.barrier();
      multiplyValues(output);
      k.barrier();
    });
    storeTile(output, softmax.sum);
  }

  Coordinates rowAt(Index line) const { return rowAfter(corner, line); }

  TileLoader loaderOf(Operand operand, const SharedTile &tile) {
    auto locate = [this, operand](Index block, Index line, Index feature) {
      return operand == Operand::Queries
                 ? queryAt(rowAt(line), feature)
                 : sourceOf(operand, corner, clampKey(range, block * length + line), feature);
    };
    return {group, memory, tile, accessOf(operand), /*defers=*/false, locate};
  }

  WorkgroupReduce acrossTeam(Combiner combiner) const {
    return {k, teams, thread, {1, teams.size, height}, combiner, partials};
  }

  /// Where one of this subgroup's fragments starts in the tile of scores.
  Index startOf(AttentionMatricesAttr::Axis axis, int64_t fragment) const {
    return (subgroup[axis] * fragments[axis] + fragment) * shape[axis];
  }

  Index featureFragment(int64_t own) const { return subgroup[Keys] + own * subgroups[Keys]; }

  /// Loads this subgroup's fragments of queries or weights that start at one column.
  Vals loadRows(const SharedTile &tile, int64_t column) const {
    return llvm::map_to_vector(llvm::seq(fragments[Queries]), [&](int64_t row) {
      Index at = tile.elementAt(startOf(Queries, row), k.space.constant(column));
      return memory.loadFragment(types.lhs, tile, at);
    });
  }

  void multiplyKeys(ArrayRef<Vals> queries) {
    MatrixAccumulator products(k, types, fragments[Queries], fragments[Keys]);
    for (int64_t slice : llvm::seq(std::ssize(queries)))
      products.multiplyAdd(
          queries[slice], llvm::map_to_vector(llvm::seq(fragments[Keys]), [&](int64_t column) {
            Index at =
                tiles.keys.elementAt(startOf(Keys, column), k.space.constant(slice * shape[kK]));
            return memory.loadFragment(types.rhs, tiles.keys, at, /*isColumnMajor=*/true);
          }));
    for (int64_t row : llvm::seq(fragments[Queries]))
      for (int64_t column : llvm::seq(fragments[Keys]))
        memory.storeFragment(products.at(row, column), tiles.scores,
                             tiles.scores.floatAt(startOf(Queries, row), startOf(Keys, column)));
  }

  /// The first of each four keys of a block whose scores this thread takes, in its row.
  Coordinates ownKeys() const {
    int64_t count = length / teams.size;
    return llvm::map_to_vector(llvm::seq(count / kComponents),
                               [&](int64_t vec4) { return member * count + vec4 * kComponents; });
  }

  void prepareBlock(Index block) {
    for (Index key : ownKeys())
      prepareScores(rowAt(ownRow), block * length + key);
  }

  void weighScores(OnlineSoftmax &softmax, Index block) {
    Coordinates keys = ownKeys();
    Vals scores;
    for (Index key : keys) {
      Val products = memory.readFloats(tiles.scores.floatAt(ownRow, key));
      scores.push_back(scoresOf(rowAt(ownRow), block * length + key, products));
      softmax.raiseMax(scores.back());
    }
    if (teams.size > 1)
      acrossTeam(Combiner::softmaxMax(k)).allReduce(softmax.rowMax);
    if (!hasOneBlock) {
      // Fragments are scaled element by element, so the factor fills a row of one.
      Val factor = softmax.rescale();
      int64_t count = shape[kN] / kComponents;
      for (int64_t first = 0; first < count; first += teams.size)
        k.when(k.mask(Bound{member + first, count}), [&] {
          k.write(memory.array, tiles.scores.at(ownRow, member + first + tiles.weightVectors),
                  k.vec4(factor).convert<arith::BitcastOp>(k.i32));
        });
    }
    for (size_t i = 0; i < keys.size(); i += 2) {
      Vals words = packHalves(softmax.weigh(scores[i]));
      words.append(packHalves(softmax.weigh(scores[i + 1])));
      k.write(memory.array, tiles.scores.elementAt(ownRow, keys[i]), k.vector(words));
    }
  }

  void multiplyValues(MatrixAccumulator &output) {
    for (int64_t row : llvm::seq(hasOneBlock ? 0 : fragments[Queries])) {
      Index at = tiles.scores.at(startOf(Queries, row), k.space.constant(tiles.weightVectors));
      output.scaleRow(row, memory.loadFragment(types.sum, tiles.scores, at));
    }
    // This loop runs once, or not at all in a subgroup without features.
    int64_t working = std::min(subgroups[Keys], featureFragments);
    Index count = (-subgroup[Keys] + (subgroups[Keys] + working - 1)).floorDiv(subgroups[Keys]);
    loopWith(k, count, 1, output.sums, [&](Index) {
      for (int64_t key = 0; key < length; key += shape[kK]) {
        Vals columns = llvm::map_to_vector(llvm::seq(ownFeatureFragments), [&](int64_t own) {
          Index feature = k.clamp(featureFragment(own), featureFragments) * shape[kN];
          return memory.loadFragment(types.rhs, tiles.values,
                                     tiles.values.elementAt(k.space.constant(key), feature));
        });
        output.multiplyAdd(loadRows(tiles.scores, key), columns);
      }
    });
  }

  void storeTile(MatrixAccumulator &output, Val ownSum) {
    // The output replaces the queries, which may still be in use if the loop did not run.
    if (!hasOneBlock)
      k.barrier();
    for (int64_t row : llvm::seq(fragments[Queries]))
      for (int64_t own : llvm::seq(ownFeatureFragments))
        k.when(k.mask(Bound{featureFragment(own), featureFragments}), [&] {
          Index at = tiles.output.floatAt(startOf(Queries, row), featureFragment(own) * shape[kN]);
          memory.storeFragment(output.at(row, own), tiles.output, at);
        });
    WorkgroupReduce sums = acrossTeam(Combiner::sum(k));
    sums.write(ownSum);
    sums.reduce();
    memory.forEachVector(tiles.output, [&](Index line, Index vec4) {
      Val exists = k.mask(Bound{line, height});
      line = k.clamp(line, height);
      Val value = memory.readFloats(tiles.output.at(line, vec4));
      storeOutput(rowAt(line), vec4 * kComponents, value, sums.read(line), exists);
    });
  }
};

} // namespace

void generate(const KernelContext &context, AttentionMatricesAttr schedule) {
  AttentionKernel base{context};
  base.launchTiles(
      schedule.getThreads(), schedule.getTile(Queries), /*heads=*/1, schedule.getSubgroupSize(),
      [&](const Coordinates &corner) { MatrixAttentionGenerator{base, schedule, corner}.run(); });
}

} // namespace pumice::codegen
