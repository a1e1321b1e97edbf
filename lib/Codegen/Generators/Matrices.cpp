// Matmuls, and convolutions as implicit matmuls, on cooperative matrices.
//
// A workgroup computes one tile of M by N, in a software pipeline along K. In each iteration:
//   1. The threads finish earlier loads of both operands, and write them to shared memory.
//   2. After a barrier, they issue the loads for `prefetch` iterations ahead.
//   3. Each subgroup loads its fragments, and multiplies them.
// The sums then go through shared memory, where the subgroups along K are reduced, and threads run
// the epilogue on vec4s. A large tile takes several rounds for that. With `splits`, several
// workgroups take a tile's iterations by turns, and store their sums in place of the epilogue.

#include "../Parts/ContractionKernel.h"
#include "../Parts/TileLoader.h"
#include "../Parts/WorkgroupReduce.h"

namespace pumice::codegen {
namespace {

using namespace kernel;
using enum MatricesAttr::Axis;

/// Drivers move no load across a barrier. So a thread with at most this many outputs loads their
/// bias and residual before the main loop. With more, it cannot spare the registers.
constexpr int64_t kMaxEarlyOutputs = 4;

struct MatrixGenerator : ContractionKernel {
  MatricesAttr schedule;

  ArrayRef<int64_t> shape = schedule.getShape(), fragments = schedule.getFragments();
  MatrixTypes types{problem.accumulatorType, shape};
  /// The tiles of the left and the right operand, which M and N index.
  std::array<SharedTile, 2> tiles =
      operandTiles(schedule, problem, work.isAlongK(M), work.isAlongK(N));
  SharedTile sumTile = accumulatorTile(schedule);

  /// The elements along K that an iteration takes.
  int64_t depth = schedule.getTile(K) / problem.packing;
  Index thread = k.thread();
  Coordinates subgroup = k.space.delinearize(k.subgroup(), schedule.getSubgroups().asArrayRef());
  TileMemory memory{k, thread, schedule.getThreads(), sharedVectors(schedule, tiles),
                    /*spreadsLines=*/true};
  std::array<TileLoader, 2> loaders = {loaderOf(M), loaderOf(N)};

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

  TileLoader loaderOf(Axis operand) {
    auto locate = [this, operand, alongK = work.isAlongK(operand)](Index iteration, Index line,
                                                                   Index inLine) {
      Index outer = corner[operand] + (alongK ? line : inLine);
      if (alongK)
        outer = k.clamp(outer, operand == M ? problem.m : problem.n);
      return sourceOf(operand, outer,
                      (iteration * splits() + split) * depth + (alongK ? inLine : line));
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
    bool alongK = work.isAlongK(operand);
    return llvm::map_to_vector(llvm::seq(fragments[operand]), [&](int64_t fragment) {
      Index outer = startOf(operand, fragment), inner = startOf(K, slice).floorDiv(problem.packing);
      Index at = buffer + (alongK ? tile.elementAt(outer, inner) : tile.elementAt(inner, outer));
      return memory.loadFragment(operand == M ? types.lhs : types.rhs, tile, at,
                                 /*isColumnMajor=*/alongK == (operand == N));
    });
  }

  void multiply(MatrixAccumulator &accumulator) {
    // With `lag`, these fragments are multiplied only after the loads of the next are issued.
    std::array<Vals, 2> held;
    if (schedule.getLag())
      held = {Vals(fragments[M], k.make<MatrixZeroOp>(types.lhs)),
              Vals(fragments[N], k.make<MatrixZeroOp>(types.rhs))};
    std::deque<std::array<Vals, 2>> pending;
    auto issueLoads = [&](Index iteration) {
      pending.push_back({loaders[M].issueLoads(iteration), loaders[N].issueLoads(iteration)});
    };
    auto iterate = [&](Index iteration, Index ahead) {
      Index buffer = iteration % countBuffers(schedule) * tiles[N].end();
      for (Axis operand : {M, N})
        loaders[operand].finishLoads(pending.front()[operand], buffer);
      pending.pop_front();
      // With two barriers, half of the lagging multiplications overlap the wait at each.
      int64_t count = std::ssize(accumulator.sums);
      int64_t done = schedule.getLag() && !schedule.getDoubleBuffer() ? count / 2 : 0;
      accumulator.multiplyAdd(held[M], held[N], 0, done);
      k.barrier();
      if (ahead)
        issueLoads(ahead);
      for (int64_t slice : llvm::seq(fragments[K])) {
        std::array operands = {loadFragments(M, buffer, slice), loadFragments(N, buffer, slice)};
        if (schedule.getLag())
          std::swap(operands, held);
        accumulator.multiplyAdd(operands[M], operands[N], std::exchange(done, 0));
      }
      if (!schedule.getDoubleBuffer())
        k.barrier();
    };
    pipeline(ceilDiv(reduction.count(), depth * splits()), schedule.getPrefetch(),
             std::tie(accumulator.sums, held, pending), issueLoads, iterate);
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
      Index own = k.clamp(line, sumTile.lines);
      outputs.push_back(outputAt(rowOf(own), corner[N] + vec4 * kComponents, {line, sumTile.lines},
                                 sumTile.at(own, vec4)));
    });
    return outputs;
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
    store(outputs, [&](Index address) { return totals.read(address); });
  }
};

} // namespace

void generate(const KernelContext &context, MatricesAttr schedule) {
  ContractionKernel base{context};
  base.launch(schedule.getThreads(), schedule.getSubgroupSize(), schedule.getTile(M),
              schedule.getTile(N), /*sharesColumns=*/false,
              [&] { MatrixGenerator{base, schedule}.run(); });
}

} // namespace pumice::codegen
