// Attention on cooperative matrices, for a tile of queries.
//
// Fragments have no coordinates, so a step's scores go through shared memory, where a team of
// threads masks each row and turns it into f16 weights. The queries and the weighted sums stay in
// fragments. Keys and values take turns in one slab, while those of the next step are in flight.

#include "../Parts/AttentionKernel.h"
#include "../Parts/Fragments.h"
#include "pumice/Kernel/Narrow.h"

namespace pumice::codegen {
namespace {

using namespace kernel;
using enum AttentionMatricesAttr::Axis;

/// In a matrix shape.
constexpr size_t kColumns = MatricesAttr::N, kDepth = MatricesAttr::K;

class MatrixAttentionGenerator : AttentionKernel {
public:
  MatrixAttentionGenerator(const KernelContext &context, AttentionMatricesAttr schedule)
      : AttentionKernel(context), schedule(schedule), slabs(schedule, attention),
        shape(schedule.getShape()), subgroups(schedule.getSubgroups()),
        fragments(schedule.getFragments()), threads(schedule.getThreads()),
        height(schedule.getTile(Queries)), length(schedule.getTile(Keys)), team(threads / height),
        featureFragments(ceilDiv(attention.width(), shape[kColumns])),
        ownFeatureFragments(ceilDiv(featureFragments, subgroups[Keys])),
        hasOneStep(attention.keys().bound() <= length) {}

  void run() {
    Extent tiles = ceilDiv(attention.queries(), height), batches = attention.batch().count();
    k.launch(threads, tiles * batches, schedule.getSubgroupSize(), maxGroups, [&](Index id) {
      // Behind a causal mask the last queries have the most work, so they start first.
      Coordinates place =
          k.delinearize(id, causalBound ? Extents{tiles, batches} : Extents{batches, tiles});
      Index tile = causalBound ? k.clamp(-place[0] + (tiles - 1), tiles.bound()) : place[1];
      corner = k.delinearize(place[causalBound ? 1 : 0], attention.batch());
      corner.push_back(tile * height);
      thread = k.thread();
      line = thread % height;
      member = thread.floorDiv(height);
      subgroup = k.space.delinearize(k.subgroup(), subgroups);
      matrices.emplace(k, shape, slabs.size());
      board = k.shared(k.f32, threads);
      span = spanOf(rowAt(k.space.constant(height - 1)));
      storeTile(attend());
    });
  }

private:
  /// What a thread carries from step to step.
  struct State {
    /// The peak of its row, and the sum of its own keys' weights.
    Val peak, sum;
    /// Fragments, by row and then by column.
    Vals mixed;
    /// Its share of the step's operands.
    Vals keys, values;

    StateParts parts() { return {peak, sum, mixed, keys, values}; }
  };

  Coordinates rowAt(Index inTile) const {
    Coordinates row = corner;
    row.back() = row.back() + inTile;
    return row;
  }

  Vals fetchQueries() {
    Vals vectors;
    forEachVector(slabs.queries, thread, threads, [&](Index inTile, Index vector) {
      Coordinates row = rowAt(inTile);
      row.back() = k.clamp(row.back(), attention.queries().bound());
      vectors.push_back(
          gateOperands(Operand::Queries, row, k.space.constant(0), vector * kHalvesPerVector));
    });
    return vectors;
  }

  Vals fetch(Operand operand, Index step) {
    Vals vectors;
    const SharedTile &slab = operand == Operand::Keys ? slabs.keys : slabs.values;
    forEachVector(slab, thread, threads, [&](Index inTile, Index vector) {
      Index key = within(span, step * length + inTile);
      vectors.push_back(gateOperands(operand, corner, key, vector * kHalvesPerVector));
    });
    return vectors;
  }

  void stage(const SharedTile &slab, ArrayRef<Val> vectors) {
    forEachVector(slab, thread, threads, [&](Index inTile, Index vector) {
      Val next = vectors.consume_front();
      k.when(k.mask(Bound{inTile, slab.lines}),
             [&] { k.write(matrices->shared, slab.at(inTile, vector), next); });
    });
  }

  /// Where one of this subgroup's fragments starts in the tile of scores.
  Index startOf(AttentionMatricesAttr::Axis axis, int64_t fragment) const {
    return (subgroup[axis] * fragments[axis] + fragment) * shape[axis];
  }

  /// The subgroups along the keys share out the features of the result. Some may have none.
  Index featureFragment(int64_t own) const { return subgroup[Keys] + own * subgroups[Keys]; }

  Val load(StringRef role, const SharedTile &slab, Index inTile, Index vector,
           bool isColumnMajor = false) {
    return matrices->load(role, slab, slab.at(inTile, vector), isColumnMajor);
  }

  void store(Val sums, const SharedTile &slab, Index inTile, Index column) {
    matrices->store(sums, slab, slab.at(inTile, column.floorDiv(kComponents)));
  }

  /// This subgroup's rows of queries or weights, at one level of the depth.
  Vals loadRows(const SharedTile &slab, int64_t vector) {
    return llvm::map_to_vector(llvm::seq(fragments[Queries]), [&](int64_t fragment) {
      return load("lhs", slab, startOf(Queries, fragment), k.space.constant(vector));
    });
  }

  int64_t levelVectors() const { return shape[kDepth] / kHalvesPerVector; }

  State attend() {
    Index first = k.space.constant(0);
    Vals fetched = fetchQueries();
    State state{lowestPeak(), k.constant(k.f32, 0),
                matrices->zeros("sum", fragments[Queries] * ownFeatureFragments),
                fetch(Operand::Keys, first), fetch(Operand::Values, first)};
    if (hasOneStep)
      prepareStep(first);
    stage(slabs.queries, fetched);
    k.barrier();
    for (int64_t vector = 0; vector < slabs.queries.vectors; vector += levelVectors())
      queries.push_back(loadRows(slabs.queries, vector));

    forEachStep(span.end, length, state, [&](Index step) { takeStep(state, step); });
    return state;
  }

  void takeStep(State &state, Index step) {
    stage(slabs.keys, state.keys);
    prepareStep(step);
    state.keys = fetch(Operand::Keys, step + 1);
    k.barrier();
    multiplyKeys();
    k.barrier();
    stage(slabs.values, state.values);
    state.values = fetch(Operand::Values, step + 1);
    weigh(state, step);
    k.barrier();
    mixValues(state.mixed);
    k.barrier();
  }

  void multiplyKeys() {
    Vals products = matrices->zeros("sum", fragments[Queries] * fragments[Keys]);
    for (int64_t level : llvm::seq(std::ssize(queries))) {
      Vals columns = llvm::map_to_vector(llvm::seq(fragments[Keys]), [&](int64_t fragment) {
        return load("rhs", slabs.keys, startOf(Keys, fragment),
                    k.space.constant(level * levelVectors()), /*isColumnMajor=*/true);
      });
      matrices->accumulate(products, queries[level], columns);
    }
    for (int64_t position : llvm::seq(std::ssize(products)))
      store(products[position], slabs.scores, startOf(Queries, position / fragments[Keys]),
            startOf(Keys, position % fragments[Keys]));
  }

  /// The texels of its row of scores that this thread has.
  Coordinates ownTexels() const {
    int64_t count = length / team / kComponents;
    return llvm::map_to_vector(llvm::seq(count),
                               [&](int64_t texel) { return member * count + texel; });
  }

  void prepareStep(Index step) {
    for (Index texel : ownTexels())
      prepareScores(rowAt(line), step * length + texel * kComponents);
  }

  /// Combines what the members of a row's team have put on the board.
  Val readBoard(Index inTile, function_ref<Val(Val, Val)> combine) {
    Val all = k.read(board, inTile);
    for (int64_t other : llvm::seq<int64_t>(1, team))
      all = combine(all, k.read(board, inTile + other * height));
    return all;
  }

  void weigh(State &state, Index step) {
    Coordinates texels = ownTexels();
    Vals scores;
    Val peak = state.peak;
    for (Index texel : texels) {
      Val products = matrices->readSums(slabs.scores.at(line, texel));
      scores.push_back(scoresOf(rowAt(line), step * length + texel * kComponents, products));
      peak = max(peak, highest(scores.back()));
    }
    if (team > 1) {
      k.write(board, thread, peak);
      k.barrier();
      peak = readBoard(line, [](Val a, Val b) { return max(a, b); });
    }

    if (!hasOneStep) {
      Val shrink = exp(state.peak - peak);
      state.sum = state.sum * shrink;
      int64_t count = shape[kColumns] / kComponents;
      for (int64_t first = 0; first < count; first += team)
        k.when(k.mask(Bound{member + first, count}), [&] {
          k.write(matrices->shared, slabs.scores.at(line, member + first + slabs.weightVectors),
                  k.texel(shrink).convert<arith::BitcastOp>(k.i32));
        });
    }
    state.peak = peak;
    for (size_t texel = 0; texel < texels.size(); texel += 2) {
      Vals words;
      for (Val score : {scores[texel], scores[texel + 1]}) {
        Val weights = exp(score - peak);
        state.sum = state.sum + total(weights);
        words.append(packHalves(weights));
      }
      k.write(matrices->shared, slabs.scores.at(line, texels[texel].floorDiv(2)), k.vector(words));
    }
  }

  void mixValues(Vals &mixed) {
    for (int64_t fragment = 0; fragment < fragments[Queries] && !hasOneStep; ++fragment) {
      Val shrink = load("sum", slabs.scores, startOf(Queries, fragment),
                        k.space.constant(slabs.weightVectors));
      for (Val &sums :
           MutableArrayRef(mixed).slice(fragment * ownFeatureFragments, ownFeatureFragments))
        sums = k.make<MatrixScaleOp>(sums.getType(), sums, shrink);
    }
    // A subgroup without features takes no turn.
    int64_t working = std::min(subgroups[Keys], featureFragments);
    Index turns = (-subgroup[Keys] + (subgroups[Keys] + working - 1)).floorDiv(subgroups[Keys]);
    mixed = k.loop(turns, 1, mixed, [&](Index, Vals sums) {
      for (int64_t key = 0; key < length; key += shape[kDepth]) {
        Vals columns = llvm::map_to_vector(llvm::seq(ownFeatureFragments), [&](int64_t own) {
          Index feature = k.clamp(featureFragment(own), featureFragments) * shape[kColumns];
          return load("rhs", slabs.values, k.space.constant(key),
                      feature.floorDiv(kHalvesPerVector));
        });
        matrices->accumulate(sums, loadRows(slabs.scores, key / kHalvesPerVector), columns);
      }
      return sums;
    });
  }

  void storeTile(const State &state) {
    // Without a step, the queries may still be in use.
    if (!hasOneStep)
      k.barrier();
    for (int64_t position : llvm::seq(std::ssize(state.mixed))) {
      Index fragment = featureFragment(position % ownFeatureFragments);
      k.when(k.mask(Bound{fragment, featureFragments}), [&] {
        store(state.mixed[position], slabs.mixed, startOf(Queries, position / ownFeatureFragments),
              fragment * shape[kColumns]);
      });
    }
    k.write(board, thread, state.sum);
    k.barrier();
    forEachVector(slabs.mixed, thread, threads, [&](Index inTile, Index texel) {
      Val exists = k.mask(Bound{inTile, height});
      inTile = k.clamp(inTile, height);
      Val mixed = matrices->readSums(slabs.mixed.at(inTile, texel));
      Val sum = readBoard(inTile, [](Val a, Val b) { return a + b; });
      finish(rowAt(inTile), texel * kComponents, mixed, sum, exists);
    });
  }

  AttentionMatricesAttr schedule;
  AttentionTiles slabs;
  ArrayRef<int64_t> shape, subgroups, fragments;
  /// The tile of scores has `height` queries, `length` keys, and a `team` of threads for each
  /// query.
  int64_t threads, height, length, team;
  int64_t featureFragments, ownFeatureFragments;
  bool hasOneStep;

  std::optional<Fragments> matrices;
  /// Shared memory with a float for each thread.
  Value board;
  /// The thread's query in the tile, and its place in that query's team.
  Index thread, line, member;
  /// The tile's first row.
  Coordinates corner;
  /// This subgroup's place along the queries and the keys.
  Coordinates subgroup;
  Span span;
  /// Fragments, by level of the depth.
  SmallVector<Vals, 4> queries;
};

} // namespace

void generate(const KernelContext &context, AttentionMatricesAttr schedule) {
  MatrixAttentionGenerator(context, schedule).run();
}

} // namespace pumice::codegen
