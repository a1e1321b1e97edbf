// FlashAttention in register tiles, for many queries on a GPU without cooperative matrices.
//
// A team of `columns` threads takes a few rows, and a block of four keys for each of its members.
// Both contractions are tiled as a matmul is, so no dot product is split among threads:
//   1. A thread computes the scores of its four keys, for all the rows.
//   2. The team agrees on each row's maximum, and its members put their weights in shared memory.
//   3. A thread adds all the block's weighted values to its own vec4s of the rows' features.
// Each member keeps the sum of its own weights, and the team adds those at the end.

#include "../Parts/AttentionKernel.h"
#include "../Parts/WorkgroupReduce.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// Counts the rows that a workgroup takes.
int64_t heightOf(AttentionTilesAttr schedule) {
  return schedule.getThreads() / schedule.getColumns() * schedule.getRows();
}

struct TiledAttentionGenerator : AttentionKernel {
  AttentionTilesAttr schedule;
  Coordinates corner;
  AttentionWeights layout{schedule};
  Teams teams{schedule.getThreads(), schedule.getColumns()};
  int64_t blockSize = teams.size * kComponents;
  int64_t valueVec4s = ceilDiv(attention.valueSize(), blockSize);

  Index thread = k.thread(), team = teams.teamOf(thread), column = teams.memberOf(thread);
  Value sharedArray = k.shared(VectorType::get(kComponents, k.f32), layout.size());

  struct Row {
    Coordinates at;
    OnlineSoftmax softmax;
    Accumulator output;

    auto carried() { return std::tie(softmax, output.sums); }
  };

  void run() {
    std::vector<Row> rows;
    for (int64_t row : llvm::seq(schedule.getRows()))
      rows.push_back({rowAfter(corner, team * schedule.getRows() + row),
                      {k},
                      Accumulator(k, Combiner::sum(k), valueVec4s)});
    // All the teams meet at barriers, so they go on as far as the workgroup's last row sees.
    KeyRange range = visibleKeys(rowAfter(corner, k.space.constant(heightOf(schedule) - 1)));
    if (attention.keys().bound() > blockSize)
      skipBlocksBefore(corner, blockSize);
    forEachBlock(range.end, blockSize, rows, [&](Index block) {
      shareWeights(rows, computeScores(rows, block * blockSize + column * kComponents));
      addValues(rows, range, block * blockSize);
    });
    store(rows);
  }

  /// The members' vec4s are interleaved, so that neighbouring threads read adjacent ones.
  Index featureOf(int64_t vec4) const { return (column + vec4 * teams.size) * kComponents; }

  Index clampVec4(Index key) {
    int64_t vec4s = ceilDiv(attention.keys().bound(), kComponents);
    return k.clamp(key.floorDiv(kComponents), vec4s) * kComponents;
  }

  /// Returns each row's scores for the four keys from `first` on.
  Vals computeScores(ArrayRef<Row> rows, Index first) {
    graph::Definition definition = attention.queryKey.define();
    // Reads that are provably in range take fewer instructions. Keys that lie in different texels
    // can be clamped one by one.
    Value keyTensor = accessOf(Operand::Keys).source;
    bool areApart = graph::contiguousAxis(keyTensor) == rankOf(keyTensor) - 2;
    Index own = clampVec4(first);
    Coordinates keys = llvm::map_to_vector(llvm::seq(kComponents), [&](int64_t component) {
      return k.clamp(own + component, attention.keys().bound());
    });
    SmallVector<Coordinates> queries = llvm::map_to_vector(
        rows, [&](const Row &row) { return queryAt(row.at, k.space.constant(0)).point; });
    auto termsAt = [&](Coordinates point, Index feature) {
      point.back() = feature;
      auto termOf = [&](Index key) {
        point.end()[-2] = key;
        return group.bodyAt(definition, k.f32, point);
      };
      return areApart
                 ? k.vector(kComponents, [&](int64_t component) { return termOf(keys[component]); })
                 : termOf(own + k.component());
    };
    Accumulator products(k, Combiner::sum(k), std::ssize(rows));
    auto multiply = [&](Index step, int64_t features) {
      for (int64_t feature : llvm::seq(features))
        for (int64_t row : llvm::seq(std::ssize(rows)))
          products.add(row, termsAt(queries[row], step * kComponents + feature));
    };
    int64_t steps = attention.keySize() / kComponents;
    loopWith(k, steps, products.sums, [&](Index step) { multiply(step, kComponents); });
    multiply(k.space.constant(steps), attention.keySize() % kComponents);
    Vals scores;
    for (auto [row, vec4] : llvm::zip_equal(rows, products.sums))
      scores.push_back(scoresOf(row.at, first, vec4));
    return scores;
  }

  /// Replaces one number for each row by its total over the team. Four rows share a vec4.
  void reduceRows(MutableArrayRef<Val> numbers, Combiner combiner) {
    int64_t count = std::ssize(numbers);
    Vals packed = llvm::map_to_vector(llvm::seq(layout.statistics.outer), [&](int64_t vec4) {
      return k.vector(kComponents, [&](int64_t component) {
        return numbers[std::min(vec4 * kComponents + component, count - 1)];
      });
    });
    WorkgroupReduce(k, teams, thread, layout.statistics, combiner, sharedArray).allReduce(packed);
    for (int64_t row : llvm::seq(count))
      numbers[row] = packed[row / kComponents][row % kComponents];
  }

  /// The barrier for the maxima also ends the reads of the last block's weights, and the barrier
  /// for the weights ends the reads of the maxima.
  void shareWeights(MutableArrayRef<Row> rows, ArrayRef<Val> scores) {
    Combiner maximum = Combiner::softmaxMax(k);
    Vals maxima =
        llvm::map_to_vector(scores, [&](Val vec4) { return maximum.acrossComponents(vec4); });
    reduceRows(maxima, maximum);
    for (int64_t number : llvm::seq(std::ssize(rows))) {
      auto &[at, softmax, output] = rows[number];
      softmax.raiseMax(k.vec4(maxima[number]));
      output.scale(softmax.rescale());
      k.write(sharedArray, layout.at(team, number, column), softmax.weigh(scores[number]));
    }
    k.barrier();
  }

  /// A step takes the four weights of one member. The last block ends with the range.
  void addValues(MutableArrayRef<Row> rows, const KeyRange &range, Index first) {
    graph::Access access = accessOf(Operand::Values);
    bool isWhole = !range.last && attention.keys().bound() % blockSize == 0;
    Index steps = isWhole ? k.space.constant(teams.size)
                          : (range.end - first + (kComponents - 1)).floorDiv(kComponents);
    loopWith(k, steps, teams.size, rows, [&](Index step) {
      Index own = first + step * kComponents;
      if (!range.last && attention.keys().bound() % kComponents == 0)
        own = clampVec4(own);
      Coordinates keys = llvm::map_to_vector(llvm::seq(kComponents), [&](int64_t component) {
        return clampKey(range, own + component);
      });
      for (auto [number, row] : llvm::enumerate(rows)) {
        Val weights = k.read(sharedArray, layout.at(team, static_cast<int64_t>(number), step));
        for (int64_t component : llvm::seq(kComponents)) {
          Index key = keys[component];
          for (int64_t vec4 : llvm::seq(valueVec4s)) {
            Index feature = featureOf(vec4) + k.component();
            Val values = group.read(access, sourceOf(Operand::Values, row.at, key, feature).point);
            row.output.add(vec4, k.vec4(values) * weights[component]);
          }
        }
      }
    });
  }

  void store(ArrayRef<Row> rows) {
    Vals sums = llvm::map_to_vector(rows, [](const Row &row) { return row.softmax.sum; });
    reduceRows(sums, Combiner::sum(k));
    for (auto [row, sum] : llvm::zip_equal(rows, sums))
      for (int64_t vec4 : llvm::seq(valueVec4s))
        storeOutput(row.at, featureOf(vec4), row.output.sums[vec4], sum, /*condition=*/{});
  }
};

} // namespace

void generate(const KernelContext &context, AttentionTilesAttr schedule) {
  AttentionKernel base{context};
  base.launchTiles(
      schedule.getThreads(), heightOf(schedule), /*heads=*/1, /*subgroupSize=*/0,
      [&](const Coordinates &corner) { TiledAttentionGenerator{base, schedule, corner}.run(); });
}

} // namespace pumice::codegen
