// FlashAttention for long sequences. Each subgroup takes its own queries, and keeps their scores,
// their softmax and their output in fragments. The workgroup shares only the keys and the values.
//
// Vulkan does not say which thread holds which element of a fragment. So the softmax uses only
// element-wise operations: a row's maximum fills that row of a fragment, and its sum stays spread
// over one until the end. For each block of keys:
//   1. The keys and values go to shared memory, and the loads of the next block are issued.
//   2. Threads evaluate the masks, and stage them in shared memory, to be loaded as fragments. If
//      they hide the whole block, the subgroup skips the other steps.
//   3. The subgroup multiplies its queries by the keys, and scales and masks the scores.
//   4. Only if a score exceeds its row's maximum by kSlack, the maxima are found anew, in shared
//      memory, and the output is rescaled. That is rare after the first block.
//   5. The weights go through shared memory to become a left operand, and multiply the values.
//
// A first loop takes the blocks that lie wholly before a causal mask and the last key. Those need
// no step 2, unless there is another mask. A second loop takes the rest, or all the blocks of a
// sliding window.

#include "../Parts/AttentionKernel.h"

namespace pumice::codegen {
namespace {

using namespace kernel;
using enum MatricesAttr::Axis;
using graph::ScoreInput;

/// Weights may reach e to this power, which is 245. That is far from overflowing f16.
constexpr double kSlack = 5.5;

/// NVIDIA's compiler would move a prefetch down to its use, to save registers.
Vals pinned(Vals pending) {
  for (Val value : pending)
    if (auto load = value.getDefiningOp<BufferLoadOp>())
      load->setAttr(kPinned, UnitAttr::get(load.getContext()));
  return pending;
}

struct SubgroupAttentionGenerator : AttentionKernel {
  AttentionSubgroupsAttr schedule;
  /// The workgroup's first row.
  Coordinates corner;

  SubgroupAttentionTiles tiles{schedule, attention};
  SharedTile scratch = tiles.scratch;
  ArrayRef<int64_t> shape = schedule.getShape();
  MatrixTypes types{k.f32, shape};
  /// A subgroup's scores are `height` queries by `length` keys, or `rows` by `columns` fragments.
  int64_t height = schedule.getQueries(), length = schedule.getKeys();
  int64_t rows = schedule.getFragments()[M], columns = schedule.getFragments()[N];
  int64_t featureFragments = ceilDiv(attention.valueSize(), shape[N]);

  Index zero = k.space.constant(0), subgroup = k.subgroup();
  TileMemory memory{k, k.thread(), schedule.getThreads(), tiles.size};
  /// The same memory as one subgroup uses it, and the start of that subgroup's own part.
  TileMemory own{k,     k.subgroupThread(), schedule.getSubgroupSize(), tiles.size,
                 false, memory.array};
  Index ownStart = subgroup * tiles.ownSize + tiles.ownStart;
  KeyRange range = visibleKeys(rowAt(k.space.constant(tiles.queries.lines - 1)));

  /// The fragments of the queries, for each slice of the features.
  SmallVector<Vals, 4> queries;
  MatrixAccumulator output{k, types, rows, featureFragments}, sums{k, types, rows, 1};
  MatrixAccumulator maxima{k, types, rows, 1};

  /// What the scores of one block depend on, besides the products.
  struct Masks {
    SmallVector<ScoreInput, 2> inputs;
    SmallVector<SharedTile> staged;
    Index firstKey;
    /// Whether some keys of the block may not exist.
    bool isRagged;
  };

  void run() {
    skipBlocksBefore(corner, length);
    TileLoader queryLoader = loaderOf(Operand::Queries, tiles.queries);
    TileLoader keyLoader = loaderOf(Operand::Keys, tiles.keys);
    TileLoader valueLoader = loaderOf(Operand::Values, tiles.values);
    Vals pendingQueries = queryLoader.issueLoads(zero);
    Vals keys = keyLoader.issueLoads(ownBlock(zero)),
         values = valueLoader.issueLoads(ownBlock(zero));
    queryLoader.finishLoads(pendingQueries);
    k.barrier();
    for (int64_t feature = 0; feature < attention.keySize(); feature += shape[K])
      queries.push_back(loadRows(types.lhs, tiles.queries,
                                 tiles.queries.elementAt(subgroup * height, zero + feature)));
    k.barrier();
    mapWith(k, maxima.sums, [&] { llvm::fill(maxima.sums, OnlineSoftmax{k}.rowMax); });

    auto loop = [&](Index first, Index end, bool isEdge) {
      auto state = std::tie(output.sums, sums.sums, maxima.sums, keys, values);
      loopWith(k, end - first, ceilDiv(attention.keys().bound(), length * splits()), state,
               [&](Index step) {
                 Index number = first + step,
                       buffer = number % countBuffers(schedule) * tiles.values.end();
                 keyLoader.finishLoads(keys, buffer);
                 valueLoader.finishLoads(values, buffer);
                 k.barrier();
                 keys = pinned(keyLoader.issueLoads(ownBlock(number + 1)));
                 values = pinned(valueLoader.issueLoads(ownBlock(number + 1)));
                 attendBlock(ownBlock(number) * length, buffer, isEdge);
                 if (!schedule.getDoubleBuffer())
                   k.barrier();
               });
    };
    Index interior = window ? zero : countOwn(visibleKeys(corner).end.floorDiv(length));
    loop(zero, interior, /*isEdge=*/false);
    loop(interior, countOwn((range.end + (length - 1)).floorDiv(length)), /*isEdge=*/true);
    storeTile();
  }

  Coordinates rowAt(Index line) const { return rowAfter(corner, line); }
  Coordinates ownRow(Index line) const { return rowAt(subgroup * height + line); }

  TileLoader loaderOf(Operand operand, const SharedTile &tile) {
    return {group,
            memory,
            tile,
            accessOf(operand),
            /*defers=*/true,
            locateTiles(operand, corner, range, length)};
  }

  /// Loads a fragment for each row of them, from a column of a tile that starts at `top`.
  Vals loadRows(Type type, const SharedTile &tile, Index top) const {
    return llvm::map_to_vector(llvm::seq(rows), [&](int64_t row) {
      return memory.loadFragment(type, tile, top + row * shape[M] * tile.stride());
    });
  }

  void writeFloats(Index at, Val vec4, Val condition) const {
    k.when(condition, [&] {
      k.write(memory.array, ownStart + at, k.vec4(vec4).convert<arith::BitcastOp>(k.i32));
    });
  }

  void attendBlock(Index firstKey, Index buffer, bool isEdge) {
    Masks masks{graph::scoreInputsOf(attention, isEdge ? std::nullopt : causalBound),
                {},
                firstKey,
                isEdge && attention.keys() % length != 0};
    masks.staged = tiles.stagingTiles(masks.inputs);
    Val isVisible = stageMasks(masks);
    whenWith(k, isVisible, std::tie(output.sums, sums.sums, maxima.sums), [&] {
      MatrixAccumulator scores = multiplyKeys(buffer);
      Val excess = k.constant(k.f32, 0);
      for (int64_t row : llvm::seq(rows))
        applyMasks(scores.row(row), row, masks, excess);
      rescaleIf(k.make<SubgroupAnyOp>(k.i1, less(kSlack, excess)), scores);
      multiplyValues(scores, buffer);
    });
  }

  Val read(const ScoreInput &input, Index line, Index key) {
    Coordinates at = ownRow(line);
    at.push_back(key);
    return group.at(input.tensor, compose(input.coordinates, at));
  }

  /// Returns whether any of the subgroup's queries sees a key of the block, or null if it cannot
  /// tell.
  Val stageMasks(const Masks &masks) {
    const SharedTile &tallest = *std::ranges::max_element(masks.staged, {}, &SharedTile::lines);
    bool hasInputs = masks.staged.back().start > 0;
    if (!hasInputs && !masks.isRagged)
      return {};
    auto stage = [&](const SharedTile &tile, function_ref<Val(Index line, Index keys)> valueAt) {
      own.forEachVector(tile, [&](Index line, Index vec4) {
        Val value = valueAt(line, masks.firstKey + vec4 * kComponents + k.component());
        writeFloats(tile.at(line, vec4), value.isFloat() ? value : indicator(value),
                    k.mask(Bound{line, tile.lines}));
      });
    };
    k.subgroupBarrier();
    for (auto [input, tile] : llvm::zip(masks.inputs, masks.staged))
      stage(tile, [&](Index line, Index keys) { return read(input, line, keys); });
    if (masks.isRagged)
      stage(masks.staged.back(), [&](Index, Index keys) {
        Val exists = k.mask(Bound{keys, attention.keys()});
        return exists ? exists : k.constant(k.i1, 1);
      });
    k.subgroupBarrier();
    // Few blocks are hidden by a mask whose bounds are known, and a branch costs registers.
    if (llvm::none_of(graph::scoreInputsOf(attention, causalBound),
                      std::mem_fn(&ScoreInput::variesByKey)) ||
        window)
      return {};

    Val allMasked;
    own.forEachVector(tallest, [&](Index line, Index vec4) {
      Val masked =
          areMasked(ownRow(k.clamp(line, tallest.lines)), masks.firstKey + vec4 * kComponents);
      allMasked = allMasked ? allMasked & masked : masked;
    });
    if (!allMasked)
      return {};
    return k.make<SubgroupAnyOp>(k.i1,
                                 (allMasked[0] & allMasked[1] & allMasked[2] & allMasked[3]) ^ 1);
  }

  Val indicator(Val condition) const { return select(condition, k.constant(k.f32, 1), 0); }

  MatrixAccumulator multiplyKeys(Index buffer) const {
    MatrixAccumulator products(k, types, rows, columns);
    for (int64_t slice : llvm::seq(std::ssize(queries)))
      products.multiplyAdd(
          queries[slice], llvm::map_to_vector(llvm::seq(columns), [&](int64_t column) {
            Index at = tiles.keys.elementAt(zero + column * shape[N], zero + slice * shape[K]);
            return memory.loadFragment(types.rhs, tiles.keys, buffer + at, /*isColumnMajor=*/true);
          }));
    return products;
  }

  /// Turns a row of fragments of products into scores, and raises `excess` to the most by which any
  /// of this thread's exceeds its row's maximum.
  void applyMasks(MutableArrayRef<Val> scores, int64_t row, const Masks &masks, Val &excess) {
    // The staged inputs are fragments, by tile and then by column. The others are scalars.
    Vals staged, uniform;
    for (const SharedTile &tile : ArrayRef(masks.staged).drop_back(masks.isRagged ? 0 : 1))
      for (int64_t column : llvm::seq(tile.lines > 0 ? columns : 0)) {
        // With a stride of 0, every row of the fragment reads the same line.
        int64_t stride = tile.lines > 1 ? tile.stride() : 0;
        Index at = tile.floatAt(zero, zero + column * shape[N]) + row * shape[M] * stride;
        staged.push_back(
            k.make<MatrixLoadOp>(types.sum, memory.array, k.emit(ownStart + at), stride, false));
      }
    for (auto [input, tile] : llvm::zip(masks.inputs, masks.staged))
      uniform.push_back(tile.lines == 0 ? read(input, zero, masks.firstKey) : Val());

    Coordinates first = ownRow(zero);
    first.push_back(masks.firstKey);
    Val rowMax = maxima.sums[row];
    mapWith(k, std::tie(scores, staged, rowMax, excess), [&] {
      Val highest;
      for (auto [column, score] : llvm::enumerate(scores)) {
        // Every input is bound, so the coordinates do not matter. The copy keeps that to this
        // score.
        Evaluator element = group;
        element.bind(attention.queryKey, score);
        size_t next = column;
        for (auto [input, value] : llvm::zip_equal(masks.inputs, uniform)) {
          Val bound = value ? value : staged[std::exchange(next, next + columns)];
          bool isStagedBoolean = !value && elementTypeOf(input.tensor) == k.i1;
          element.bind(input.tensor, isStagedBoolean ? less(0, bound) : bound);
        }
        score = element.at(attention.scores, first);
        if (masks.isRagged)
          score = select(less(0, staged[next]), score, -HUGE_VAL);
        highest = highest ? max(highest, score) : score;
      }
      excess = max(excess, highest - rowMax);
    });
  }

  /// Calls visit(line) for the lines of the scratch tile that this thread takes. The last may be
  /// past its end.
  void forEachLine(function_ref<void(Index)> visit) const {
    own.forEachVector({0, height, 1}, [&](Index line, Index) { visit(line); });
  }

  /// Reduces each row of a column of fragments. Returns the totals in the order of forEachLine().
  Vals reduceRows(ArrayRef<Val> fragments, Combiner combiner) const {
    k.subgroupBarrier();
    for (int64_t row : llvm::seq(rows))
      memory.storeFragment(fragments[row], scratch,
                           ownStart + scratch.at(zero + row * shape[M], zero));
    k.subgroupBarrier();
    Vals totals;
    forEachLine([&](Index line) {
      Val total;
      for (int64_t vec4 : llvm::seq(shape[N] / kComponents)) {
        Val part = memory.readFloats(ownStart + scratch.at(k.clamp(line, height), zero + vec4));
        total = total ? combiner(total, part) : part;
      }
      totals.push_back(combiner.acrossComponents(total));
    });
    k.subgroupBarrier();
    return totals;
  }

  /// A branch that changes the output makes NVIDIA's compiler copy it in every iteration. For wide
  /// heads, multiplying by 1 costs less.
  void rescaleIf(Val exceeds, MatrixAccumulator &scores) {
    auto rescale = [&](ArrayRef<Val> factors) {
      for (auto [row, factor] : llvm::enumerate(factors)) {
        sums.scaleRow(static_cast<int64_t>(row), factor);
        output.scaleRow(static_cast<int64_t>(row), factor);
      }
    };
    if (attention.valueSize() <= 64)
      return whenWith(k, exceeds, std::tie(output.sums, sums.sums, maxima.sums),
                      [&] { rescale(raiseMaxima(scores)); });
    Vals factors = maxima.sums;
    mapWith(k, factors, [&] { llvm::fill(factors, k.constant(k.f32, 1)); });
    whenWith(k, exceeds, std::tie(factors, maxima.sums), [&] { factors = raiseMaxima(scores); });
    rescale(factors);
  }

  /// Returns the factors by which each row of fragments must be rescaled.
  Vals raiseMaxima(MatrixAccumulator &scores) {
    Vals raised = maxima.sums;
    for (int64_t row : llvm::seq(rows)) {
      Vals fragments(scores.row(row));
      mapWith(k, std::tie(raised[row], fragments), [&] {
        for (Val score : fragments)
          raised[row] = max(raised[row], score);
      });
    }
    Vals totals = reduceRows(raised, Combiner::softmaxMax(k));
    ArrayRef<Val> remaining = totals;
    forEachLine([&](Index line) {
      Val total = remaining.consume_front();
      for (int64_t vec4 : llvm::seq(shape[N] / kComponents))
        writeFloats(scratch.at(line, zero + vec4), total, k.mask(Bound{line, height}));
    });
    k.subgroupBarrier();
    raised = loadRows(types.sum, scratch, ownStart);
    Vals factors = std::exchange(maxima.sums, raised);
    for (int64_t row : llvm::seq(rows))
      mapWith(k, std::tie(factors[row], raised[row]),
              [&] { factors[row] = exp(factors[row] - raised[row]); });
    return factors;
  }

  void multiplyValues(MatrixAccumulator &scores, Index buffer) {
    k.subgroupBarrier();
    for (int64_t row : llvm::seq(rows)) {
      Vals weights(scores.row(row));
      Val rowMax = maxima.sums[row];
      mapWith(k, std::tie(weights, rowMax, sums.sums[row]), [&] {
        for (Val &weight : weights) {
          weight = exp(weight - rowMax);
          sums.sums[row] = sums.sums[row] + weight;
        }
      });
      for (int64_t column : llvm::seq(columns))
        memory.storeFragment(
            k.make<MatrixConvertOp>(types.of("sum", types.operand), weights[column]), scratch,
            ownStart + scratch.elementAt(zero + row * shape[M], zero + column * shape[N]));
    }
    k.subgroupBarrier();
    for (int64_t key = 0; key < length; key += shape[K]) {
      Vals weights = loadRows(types.lhs, scratch, ownStart + scratch.elementAt(zero, zero + key));
      output.multiplyAdd(weights,
                         llvm::map_to_vector(llvm::seq(featureFragments), [&](int64_t column) {
                           Index at = tiles.values.elementAt(zero + key, zero + column * shape[N]);
                           return memory.loadFragment(types.rhs, tiles.values, buffer + at);
                         }));
    }
  }

  /// The output goes through the scratch tile, in as many rounds as that needs.
  void storeTile() {
    Vals totals = reduceRows(sums.sums, Combiner::sum(k));
    // Only the combination of splits needs the maxima.
    Vals highest = partials ? reduceRows(maxima.sums, Combiner::softmaxMax(k)) : totals;
    Index last = zero + (scratch.vectors - 1);
    size_t number = 0;
    forEachLine([&](Index line) {
      OnlineSoftmax softmax{k, highest[number], totals[number]};
      writeFloats(scratch.at(line, last), softmax.statistics(), k.mask(Bound{line, height}));
      ++number;
    });

    int64_t perRound = (scratch.vectors - 1) * kComponents / shape[N];
    for (int64_t first = 0; first < featureFragments; first += perRound) {
      int64_t count = std::min(perRound, featureFragments - first);
      k.subgroupBarrier();
      for (int64_t row : llvm::seq(rows))
        for (int64_t column : llvm::seq(count))
          memory.storeFragment(
              output.at(row, first + column), scratch,
              ownStart + scratch.floatAt(zero + row * shape[M], zero + column * shape[N]));
      k.subgroupBarrier();
      own.forEachVector({0, height, count * shape[N] / kComponents}, [&](Index line, Index vec4) {
        Val exists = k.mask(Bound{line, height});
        line = k.clamp(line, height);
        finish(ownRow(line), vec4 * kComponents + first * shape[N],
               memory.readFloats(ownStart + scratch.at(line, vec4)),
               memory.readFloats(ownStart + scratch.at(line, last)), exists);
      });
    }
  }
};

} // namespace

void generate(const KernelContext &context, AttentionSubgroupsAttr schedule) {
  AttentionKernel base{context};
  base.launchTiles(schedule.getThreads(), schedule.getQueries() * schedule.getSubgroups(),
                   schedule.getSubgroupSize(), [&](const Coordinates &corner) {
                     SubgroupAttentionGenerator{base, schedule, corner}.run();
                   });
}

} // namespace pumice::codegen
