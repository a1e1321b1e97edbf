// Matrix-vector products: contractions with one or a few rows, and the prologues of those rows.
//
// A team of threads computes a few columns, and splits K into pieces of 16 bytes of weights.
//   1. Each thread issues the loads of its first pieces, so that they overlap the prologue.
//   2. The workgroup runs the prologue, and may stage the left operand in shared memory.
//   3. Each thread loops over its pieces. Neighbouring threads read adjacent memory.
//   4. The teams reduce their sums, and one thread runs the epilogue for each vec4 of the result.

#include "../Parts/Dequantize.h"
#include "../Parts/Prologue.h"
#include "Generators.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// A thread that stages at most this many vec4s of a row loads them before the prologue's barriers.
constexpr int64_t kMaxEarlyLoads = 4;

struct VectorGenerator : KernelContext {
  VectorsAttr schedule;
  /// The workgroup's position along the batch, N and M.
  Coordinates tile;

  const Contraction &problem = *work.contraction;
  const graph::Access &lhs = work.definition.accesses[0], &rhs = work.definition.accesses[1];
  Teams teams = teamsOf(schedule);
  Pieces pieces{work, Precision::Model};
  Extents rowExtents = along(problem.mAxes, work.extents);
  /// A team computes `rows` by `columns` elements, and a workgroup `rows` by `across` vec4s.
  int64_t rows = schedule.getRows(), columns = schedule.getColumns();
  int64_t across = vec4sAcross(schedule);
  int64_t unroll = std::min(schedule.getUnroll(), ceilDiv(pieces.count, teams.size));

  Coordinates batch = k.delinearize(tile[0], along(problem.batchAxes, work.extents));
  Index firstVec4 = tile[1] * across, firstRow = tile[2] * rows, thread = k.threadBySubgroup();
  Coordinates ownColumns;
  SmallVector<Coordinates> ownRows;
  /// The shared array with the left operand, or null if it is not staged.
  Value staged;

  /// A vec4 of the result that this thread stores, and its number in the workgroup.
  struct Output {
    Val exists;
    Index number;
    Coordinates at;
  };

  void run() {
    Index firstColumn = firstVec4 * kComponents + teams.teamOf(thread) * columns;
    for (int64_t column : llvm::seq(columns))
      ownColumns.push_back(k.clamp(firstColumn + column, problem.n));
    for (int64_t row : llvm::seq(rows))
      ownRows.push_back(k.delinearize(firstRow + row, rowExtents));
    SmallVector<Output> outputs;
    for (int64_t first = 0; first < rows * across; first += teams.threads)
      outputs.push_back(outputAt(thread + first));

    // Drivers move no load across a barrier, so these are issued before the prologue.
    bool waits = schedule.getStaged() || (!work.prologue.empty() && teams.threads > kPhoneThreads);
    SmallVector<Piece> early = waits ? issueLoads(k.space.constant(0)) : SmallVector<Piece>();
    if (outputs.size() == 1)
      group.prepareEpilogue(work.anchor, outputs[0].at);
    runPrologue();
    Accumulator accumulator(Combiner::sum(k), k.constant(k.f32, 0), rows, columns);
    multiply(accumulator, early);

    // A partial last iteration is peeled, so that the loop has no masks.
    int64_t done = waits ? 1 : 0, stride = unroll * teams.size * pieces.vec4s * kComponents;
    int64_t whole = std::max(work.reduction.back() / stride, done);
    loopWith(k, whole - done, accumulator.sums,
             [&](Index iteration) { multiply(accumulator, issueLoads(iteration + done)); });
    if (whole * stride < work.reduction.back())
      multiply(accumulator, issueLoads(k.space.constant(whole)));
    reduceAndStore(accumulator.sums, outputs);
  }

  /// Returns the anchor's iteration point for one of the team's elements and a vec4 along K.
  Coordinates pointAt(int64_t row, int64_t column, Index vec4) const {
    return pointAlongK(problem.resultAt(batch, ownRows[row], ownColumns[column]),
                       vec4 * kComponents + k.component());
  }

  Output outputAt(Index number) const {
    Index clamped = k.clamp(number, rows * across);
    Index row = firstRow + clamped.floorDiv(across), vec4 = firstVec4 + clamped % across;
    return {k.mask({{number, rows * across}, {row, rowExtents.count()}}), clamped,
            problem.resultAt(batch, k.delinearize(row, rowExtents),
                             vec4 * kComponents + k.component())};
  }

  /// `number` may be past the end of K, but `clamped` is not.
  struct Piece {
    Index number, clamped;
  };

  /// Issues the loads of this thread's weights for one iteration.
  SmallVector<Piece> issueLoads(Index iteration) {
    SmallVector<Piece> own;
    for (int64_t position : llvm::seq(unroll)) {
      Index number = (iteration * unroll + position) * teams.size + teams.memberOf(thread);
      own.push_back({number, k.clamp(number, pieces.count)});
      for (int64_t column : llvm::seq(columns))
        for (int64_t vec4 : llvm::seq(pieces.vec4s))
          group.loadAhead(rhs, pointAt(0, column, own.back().clamped * pieces.vec4s + vec4));
    }
    return own;
  }

  void runPrologue() {
    // Each thread stages `share` of a row's `length` vec4s.
    int64_t length = pieces.count * pieces.vec4s;
    int64_t share = schedule.getStaged() ? ceilDiv(length, teams.threads) : 0;
    int64_t perIteration = std::min(share, kMaxEarlyLoads);
    auto issueLhsLoads = [&](Index iteration) {
      Coordinates vec4s;
      for (int64_t i : llvm::seq(perIteration)) {
        vec4s.push_back(k.clamp((iteration * perIteration + i) * teams.threads + thread, length));
        for (int64_t row : llvm::seq(rows))
          group.loadAhead(lhs, pointAt(row, 0, vec4s.back()));
      }
      return vec4s;
    };
    Coordinates early = share == perIteration ? issueLhsLoads(k.space.constant(0)) : Coordinates();

    for (graph::Computation op : work.prologue)
      buildPrologueReduction(k, group, PrologueReduction(op, schedule), thread);
    if (share == 0)
      return;
    staged = k.shared(VectorType::get(kComponents, k.f32), pieces.stagedSize(rows));
    k.repeat(ceilDiv(share, perIteration), [&](Index iteration) {
      for (auto [i, vec4] : llvm::enumerate(early.empty() ? issueLhsLoads(iteration) : early)) {
        Index number = (iteration * perIteration + i) * teams.threads + thread;
        for (int64_t row : llvm::seq(rows)) {
          Val value = k.vec4(group.read(lhs, pointAt(row, 0, vec4)));
          Index address = pieces.stagedAt(row, vec4.floorDiv(pieces.vec4s), vec4 % pieces.vec4s);
          k.when(k.mask({{number, length}}), [&] { k.write(staged, address, value); });
        }
      }
    });
    k.barrier();
  }

  void multiply(Accumulator &accumulator, ArrayRef<Piece> own) {
    for (const Piece &piece : own) {
      for (int64_t vec4 : llvm::seq(pieces.vec4s))
        multiplyVec4(accumulator, piece, vec4);
      for (int64_t column : llvm::seq(columns))
        accumulator.setScale(column, {});
    }
  }

  void multiplyVec4(Accumulator &accumulator, const Piece &piece, int64_t vec4) {
    Index alongK = piece.clamped * pieces.vec4s + vec4;
    Val exists = k.mask({{piece.number, pieces.count},
                         {alongK * kComponents + k.component(), work.reduction.back()}});
    Vals inputs = llvm::map_to_vector(llvm::seq(rows), [&](int64_t row) {
      Index address = pieces.stagedAt(row, piece.clamped, k.space.constant(vec4));
      return select(exists,
                    staged ? k.read(staged, address) : group.read(lhs, pointAt(row, 0, alongK)), 0);
    });
    for (int64_t column : llvm::seq(columns)) {
      Coordinates point = pointAt(0, column, alongK);
      std::optional<Scaled> scaled = scaledAt(k, group, rhs, point);
      Val scale = scaled && !scaled->scale.isVector() ? scaled->scale : Val();
      accumulator.setScale(column, scale);
      // Float weights need the mask too: one past the end may be infinite, and 0 times that is NaN.
      Val weights = scale ? scaled->centered : select(exists, group.read(rhs, point), 0);
      for (int64_t row : llvm::seq(rows))
        accumulator.addDot(row, column, inputs[row], weights);
    }
  }

  void reduceAndStore(ArrayRef<Val> sums, ArrayRef<Output> outputs) {
    WorkgroupReduce totals(k, teams, thread, teams.partialResults(rows * across), Combiner::sum(k));
    int64_t perTeam = columns / kComponents;
    for (int64_t i : llvm::seq(rows * perTeam))
      totals.writeComponents(teams.teamOf(thread) * perTeam + i / perTeam * across + i % perTeam,
                             sums.slice(i * kComponents, kComponents));
    totals.reduce(kRadix);
    for (const Output &output : outputs)
      k.when(output.exists, [&] {
        group.bind(work.anchor, totals.read(output.number));
        group.storeResult(output.at, group.resultAt(output.at));
      });
  }
};

} // namespace

void generate(const KernelContext &context, VectorsAttr schedule) {
  const auto &[k, group, work, maxGroups, partials] = context;
  // M is innermost, so that workgroups that read the same weights run at the same time.
  Extents grid = {
      along(work.contraction->batchAxes, work.extents).count(),
      ceilDiv(work.vec4Extents[work.componentAxis], vec4sAcross(schedule)),
      ceilDiv(along(work.contraction->mAxes, work.extents).count(), schedule.getRows())};
  k.launch(schedule.getThreads(), grid.count(), schedule.getSubgroupSize(), maxGroups,
           [&](Index id) { VectorGenerator{context, schedule, k.delinearize(id, grid)}.run(); });
}

} // namespace pumice::codegen
