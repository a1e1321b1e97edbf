// Matmuls, and convolutions as implicit matmuls, on cooperative matrices.
//
// A workgroup computes one tile of M by N, in a software pipeline along K. In each iteration:
//   1. The threads finish earlier loads of both operands, and write them to shared memory.
//   2. After a barrier, they issue the loads for `prefetch` iterations ahead.
//   3. Each subgroup loads its fragments, and multiplies them.
// The sums then go through shared memory, where the subgroups along K are reduced, and threads run
// the epilogue on vec4s. A large tile takes several rounds for that. With `splits`, several
// workgroups take a tile's iterations by turns, and store their sums in place of the epilogue.

#include "../Parts/TileLoader.h"
#include "../Parts/WorkgroupReduce.h"
#include "Generators.h"

namespace pumice::codegen {
namespace {

using namespace kernel;
using enum MatricesAttr::Axis;
using Axis = MatricesAttr::Axis;

/// Drivers move no load across a barrier. So a thread with at most this many outputs loads their
/// bias and residual before the main loop. With more, it cannot spare the registers.
constexpr int64_t kMaxEarlyOutputs = 4;

/// Pads the innermost reduction axis, so that no vec4 spans two positions in a window.
Extents paddedReduction(const Workload &work) {
  Extents extents = work.definition.reduction;
  if (extents.back().isFixed())
    extents.back() = roundUp(extents.back(), kComponents);
  return extents;
}

struct MatrixGenerator : KernelContext {
  MatricesAttr schedule;
  /// The workgroup's position along the batch, M, the groups of channels, N and the splits.
  Coordinates position;

  const Contraction &problem = *work.contraction;
  Extents rowExtents = along(problem.mAxes, work.extents), reduction = paddedReduction(work);
  ArrayRef<int64_t> shape = schedule.getShape(), fragments = schedule.getFragments();
  MatrixTypes types{problem.accumulatorType, shape};
  /// The tiles of the left and the right operand, which M and N index.
  std::array<SharedTile, 2> tiles = operandTiles(schedule, problem, isAlongK(M), isAlongK(N));
  SharedTile sumTile = accumulatorTile(schedule);

  Coordinates batch = k.delinearize(position[0], along(problem.batchAxes, work.extents));
  Coordinates corner = {position[1] * schedule.getTile(M), position[3] * schedule.getTile(N)};
  Index firstChannel = position[2] * problem.n, split = position[4];
  /// The elements along K that an iteration takes.
  int64_t depth = schedule.getTile(K) / problem.packing;
  Index thread = k.thread();
  Coordinates subgroup = k.space.delinearize(k.subgroup(), schedule.getSubgroups().asArrayRef());
  TileMemory memory{k, thread, schedule.getThreads(), sharedVectors(schedule, tiles),
                    /*spreadsLines=*/true};
  std::array<TileLoader, 2> loaders = {loaderOf(M), loaderOf(N)};

  /// A vec4 of the result that this thread stores, and its address in `sumTile`.
  struct Output {
    Val exists;
    Coordinates at;
    Index address;
  };

  void run() {
    SmallVector<Output> outputs = ownOutputs(0);
    if (std::ssize(outputs) <= kMaxEarlyOutputs)
      prepareEpilogue(outputs);
    MatrixAccumulator accumulator(k, types, fragments[M], fragments[N]);
    multiply(accumulator);
    for (int64_t first = 0; first < fragments[M]; first += roundFragments(schedule)) {
      // The sums overwrite the operands. Without a double buffer, the loop has ended in a barrier.
      if (first > 0 || schedule.getDoubleBuffer())
        k.barrier();
      storeRound(accumulator, first, first == 0 ? outputs : ownOutputs(first));
    }
  }

  /// Whether the operand's elements are contiguous along K. The lines of its tile then are too.
  bool isAlongK(Axis operand) const {
    if (problem.packing > 1)
      return true;
    const graph::Access &access = work.definition.accesses[operand];
    Index innermost = getAffineDimExpr(work.domain.size() + reduction.size() - 1, work.context);
    return dependsOn(access.coordinates[graph::contiguousAxis(access.source)], innermost);
  }

  Coordinates resultAt(Index row, Index column) const {
    return problem.resultAt(batch, k.space.delinearize(row, rowExtents), firstChannel + column);
  }

  TileLoader loaderOf(Axis operand) {
    auto locate = [this, operand, alongK = isAlongK(operand)](Index iteration, Index line,
                                                              Index inLine) {
      // Rows and columns past the end may hold anything, but elements past the end of K must be 0.
      Index outer = corner[operand] + (alongK ? line : inLine);
      if (alongK)
        outer = k.clamp(outer, operand == M ? problem.m : problem.n);
      Index number = (iteration * splits() + split) * depth + (alongK ? inLine : line);
      Coordinates element = k.space.delinearize(number, reduction);
      // An operand depends on only one of the row and the column.
      Index zero = k.space.constant(0);
      TileLoader::Source source{operand == M ? resultAt(outer, zero) : resultAt(zero, outer),
                                {{number, reduction.count()}}};
      source.point.append(element);
      if (work.definition.reduction.back() != reduction.back())
        source.bounds.push_back({element.back(), work.definition.reduction.back()});
      return source;
    };
    return {group,           memory, tiles[operand], work.definition.accesses[operand],
            /*defers=*/true, locate};
  }

  /// Where one of this subgroup's fragments starts in the workgroup's tile.
  Index startOf(Axis axis, int64_t fragment) const {
    return (subgroup[axis] * fragments[axis] + fragment) * shape[axis];
  }

  /// Loads this subgroup's fragments of an operand, for one slice of K.
  Vals loadFragments(Axis operand, Index buffer, int64_t slice) const {
    const SharedTile &tile = tiles[operand];
    bool alongK = isAlongK(operand);
    return llvm::map_to_vector(llvm::seq(fragments[operand]), [&](int64_t fragment) {
      Index outer = startOf(operand, fragment), inner = startOf(K, slice).floorDiv(problem.packing);
      Index at = buffer + (alongK ? tile.elementAt(outer, inner) : tile.elementAt(inner, outer));
      return memory.loadFragment(operand == M ? types.lhs : types.rhs, tile, at,
                                 /*isColumnMajor=*/alongK == (operand == N));
    });
  }

  void multiply(MatrixAccumulator &accumulator) {
    Extent iterations = ceilDiv(reduction.count(), depth * splits());
    int64_t prefetch = std::clamp<int64_t>(iterations.isFixed() ? iterations.bound() : 1, 1,
                                           schedule.getPrefetch());
    // With `lag`, these fragments are multiplied only after the loads of the next are issued.
    std::array<Vals, 2> held;
    if (schedule.getLag())
      held = {Vals(fragments[M], k.make<MatrixZeroOp>(types.lhs)),
              Vals(fragments[N], k.make<MatrixZeroOp>(types.rhs))};
    std::deque<std::array<Vals, 2>> pending;
    auto issueLoads = [&](Index iteration) {
      pending.push_back({loaders[M].issueLoads(iteration), loaders[N].issueLoads(iteration)});
    };
    auto iterate = [&](Index iteration, bool loadsMore) {
      Index buffer = iteration % countBuffers(schedule) * tiles[N].end();
      for (Axis operand : {M, N})
        loaders[operand].finishLoads(pending.front()[operand], buffer);
      pending.pop_front();
      // With two barriers, half of the lagging multiplications overlap the wait at each.
      int64_t count = std::ssize(accumulator.sums);
      int64_t done = schedule.getLag() && !schedule.getDoubleBuffer() ? count / 2 : 0;
      accumulator.multiplyAdd(held[M], held[N], 0, done);
      k.barrier();
      if (loadsMore)
        issueLoads(iteration + prefetch);
      for (int64_t slice : llvm::seq(fragments[K])) {
        std::array operands = {loadFragments(M, buffer, slice), loadFragments(N, buffer, slice)};
        if (schedule.getLag())
          std::swap(operands, held);
        accumulator.multiplyAdd(operands[M], operands[N], std::exchange(done, 0));
      }
      if (!schedule.getDoubleBuffer())
        k.barrier();
    };

    for (int64_t i : llvm::seq(prefetch))
      issueLoads(k.space.constant(i));
    // The loop is unrolled `prefetch` times, so that no pending load has to move to another
    // register, which would wait for it.
    Extent trips = floorDiv(iterations - prefetch, prefetch);
    loopWith(k, trips, std::tie(accumulator.sums, held, pending), [&](Index trip) {
      for (int64_t i : llvm::seq(prefetch))
        iterate(trip * prefetch + i, /*loadsMore=*/true);
    });
    int64_t notIssued = iterations.bound() % prefetch;
    for (int64_t i : llvm::seq(notIssued + prefetch))
      iterate(trips.toIndex(work.context) * prefetch + i, i < notIssued);
    if (schedule.getLag())
      accumulator.multiplyAdd(held[M], held[N]);
  }

  /// Returns the outputs of the round that starts at this row of each subgroup's fragments.
  SmallVector<Output> ownOutputs(int64_t firstFragment) {
    int64_t height = roundFragments(schedule) * shape[M];
    auto rowOf = [&](Index line) {
      Index fragment = line.floorDiv(height) * fragments[M] + firstFragment;
      return corner[M] + fragment * shape[M] + line % height;
    };
    SmallVector<Output> outputs;
    memory.forEachVector(sumTile, [&](Index line, Index vec4) {
      Index column = corner[N] + vec4 * kComponents;
      Bounds bounds = {{line, sumTile.lines}, {rowOf(line), rowExtents.count()}};
      if (problem.groups > 1)
        bounds.push_back({column, problem.n});
      Val exists = k.mask(bounds);
      line = k.clamp(line, sumTile.lines);
      Index row = k.clamp(rowOf(line), problem.m);
      outputs.push_back({exists, resultAt(row, column + k.component()), sumTile.at(line, vec4)});
    });
    return outputs;
  }

  void prepareEpilogue(ArrayRef<Output> outputs) {
    if (partials)
      return;
    for (const Output &output : outputs)
      group.prepareEpilogue(work.anchor, output.at);
  }

  void storeRound(MatrixAccumulator &accumulator, int64_t first, ArrayRef<Output> outputs) {
    int64_t rows = roundFragments(schedule);
    PartialResults layout = partialSums(schedule);
    for (int64_t row : llvm::seq(rows))
      for (int64_t column : llvm::seq(fragments[N])) {
        Index at = sumTile.floatAt((subgroup[M] * rows + row) * shape[M], startOf(N, column));
        memory.storeFragment(accumulator.at(first + row, column), sumTile,
                             layout.at(at, {}, subgroup[K]));
      }
    prepareEpilogue(outputs);
    WorkgroupReduce totals(k, {memory.threads, layout.parts}, thread, layout,
                           {graph::Function::Add, problem.accumulatorType}, memory.array);
    totals.reduce();
    if (partials) {
      for (const Output &output : outputs)
        k.when(output.exists,
               [&] { k.store(partials, inSplit(split, output.at), totals.read(output.address)); });
      return;
    }
    // All the epilogue's loads come before the first store, so that they overlap.
    Vals results = llvm::map_to_vector(outputs, [&](const Output &output) {
      group.bind(work.anchor, totals.read(output.address));
      return group.resultAt(output.at);
    });
    for (auto [output, result] : llvm::zip_equal(outputs, results))
      k.when(output.exists, [&] { group.storeResult(output.at, result); });
  }
};

} // namespace

void generate(const KernelContext &context, MatricesAttr schedule) {
  kernel::Builder &k = context.k;
  const Workload &work = context.work;
  const Contraction &problem = *work.contraction;
  Extent columns = floorDiv(work.extents[work.componentAxis], problem.groups);
  Extents grid = {along(problem.batchAxes, work.extents).count(),
                  ceilDiv(along(problem.mAxes, work.extents).count(), schedule.getTile(M)),
                  problem.groups, ceilDiv(columns, schedule.getTile(N)), context.splits()};
  k.launch(schedule.getThreads(), grid.count(), schedule.getSubgroupSize(), context.maxGroups,
           [&](Index id) { MatrixGenerator{context, schedule, k.delinearize(id, grid)}.run(); });
}

} // namespace pumice::codegen
