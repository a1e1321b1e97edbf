// Products with one or a few rows, and the prologues that compute those rows.
//
// A team runs along the depth of a few columns, each member reading 16 adjacent bytes of each. The
// first weights are in flight while the workgroup runs the prologue. In the end the members add up
// through shared memory, and a thread runs the epilogue for each texel.

#include "../Parts/Dequantize.h"
#include "../Parts/Prologue.h"
#include "../Parts/WorkgroupReduce.h"
#include "Generators.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// A thread with this few texels of the left operand loads them before the prologue's reductions.
constexpr int64_t kMaxEarlyTexels = 4;

class VectorGenerator : KernelContext {
public:
  VectorGenerator(const KernelContext &context, VectorsAttr schedule)
      : KernelContext(context), schedule(schedule), problem(*work.product),
        left(work.definition.accesses[0]), right(work.definition.accesses[1]),
        teams(teamsOf(schedule)), pieces(work, Precision::Model),
        rowExtents(along(problem.rowAxes, work.extents)), rows(schedule.getRows()),
        columns(schedule.getColumns()), across(texelsAcross(schedule)),
        unroll(std::min(schedule.getUnroll(), ceilDiv(pieces.count, teams.size))) {}

  void run() {
    Extents batches = along(problem.batchAxes, work.extents);
    // Workgroups that read the same weights run at the same time.
    Extents grid = {batches.count(), ceilDiv(work.texelExtents[work.componentAxis], across),
                    ceilDiv(rowExtents.count(), rows)};
    k.launch(teams.threads, grid.count(), teams.subgroupSize, maxGroups, [&](Index id) {
      Coordinates tile = k.delinearize(id, grid);
      batch = k.delinearize(tile[0], batches);
      firstTexel = tile[1] * across;
      firstRow = tile[2] * rows;
      thread = k.threadBySubgroup();
      Index firstColumn = firstTexel * kComponents + teams.teamOf(thread) * columns;
      for (int64_t column : llvm::seq(columns))
        ownColumns.push_back(k.clamp(firstColumn + column, problem.columns));
      for (int64_t row : llvm::seq(rows))
        ownRows.push_back(k.delinearize(firstRow + row, rowExtents));

      for (int64_t round : llvm::seq(ceilDiv(rows * across, teams.threads)))
        ownTexels.push_back(texelAt(thread + round * teams.threads));
      finish(multiply());
    });
  }

private:
  /// The point of the anchor's iteration space for a texel along the depth.
  Coordinates pointAt(int64_t row, int64_t column, Index texel) const {
    Coordinates point = problem.resultAt(batch, ownRows[row], ownColumns[column]);
    point.append(work.reduction.size() - 1, k.space.constant(0));
    point.push_back(texel * kComponents + k.component());
    return point;
  }

  /// One texel of the result that this thread finishes.
  struct Texel {
    Val exists;
    /// Within the workgroup.
    Index number;
    Coordinates at;
  };

  Texel texelAt(Index number) const {
    Bounds exists = {{number, rows * across}};
    number = k.clamp(number, rows * across);
    Index row = firstRow + number.floorDiv(across), texel = firstTexel + number % across;
    exists.push_back({row, rowExtents.count()});
    return {k.mask(exists), number,
            problem.resultAt(batch, k.delinearize(row, rowExtents),
                             texel * kComponents + k.component())};
  }

  /// One of the pieces that this member takes in a step.
  struct Piece {
    /// It may be past the end, but `clamped` is not.
    Index number, clamped;
  };
  using Step = SmallVector<Piece>;

  /// Starts to load a step's weights.
  Step fetch(Index step) {
    Step own;
    for (int64_t position : llvm::seq(unroll)) {
      Index number = (step * unroll + position) * teams.size + teams.memberOf(thread);
      own.push_back({number, k.clamp(number, pieces.count)});
      for (int64_t column : llvm::seq(columns))
        for (int64_t texel : llvm::seq(pieces.texels))
          group.loadAhead(right, pointAt(0, column, own.back().clamped * pieces.texels + texel));
    }
    return own;
  }

  void runPrologue() {
    // The texels of a row that this thread stages.
    int64_t length = pieces.count * pieces.texels;
    int64_t rounds = schedule.getStaged() ? ceilDiv(length, teams.threads) : 0;
    int64_t perStep = std::min(rounds, kMaxEarlyTexels);
    auto fetchLeft = [&](Index step) {
      Coordinates texels;
      for (int64_t position : llvm::seq(perStep)) {
        texels.push_back(k.clamp((step * perStep + position) * teams.threads + thread, length));
        for (int64_t row : llvm::seq(rows))
          group.loadAhead(left, pointAt(row, 0, texels.back()));
      }
      return texels;
    };
    Coordinates early = rounds == perStep ? fetchLeft(k.space.constant(0)) : Coordinates();

    for (graph::Computation op : work.stages)
      buildPrologueReduction(k, group, PrologueReduction(op, schedule), thread);
    if (rounds == 0)
      return;
    staged = k.shared(VectorType::get(kComponents, k.f32), pieces.placesFor(rows));
    k.repeat(ceilDiv(rounds, perStep), [&](Index step) {
      for (auto [position, texel] : llvm::enumerate(early.empty() ? fetchLeft(step) : early)) {
        Index number = (step * perStep + position) * teams.threads + thread;
        for (int64_t row : llvm::seq(rows)) {
          Val value = k.texel(group.read(left, pointAt(row, 0, texel)));
          Index place = pieces.placeOf(row, texel.floorDiv(pieces.texels), texel % pieces.texels);
          k.when(k.mask({{number, length}}), [&] { k.write(staged, place, value); });
        }
      }
    });
    k.barrier();
  }

  /// Adds one piece to the sums, which are by row and then by column.
  void accumulate(const Piece &piece, MutableArrayRef<Val> sums) {
    // Quantized terms are summed apart while they share a scale, and then take it once.
    Vals scales(columns), unscaled(sums.size());
    auto applyScale = [&](int64_t column) {
      for (int64_t i = column; scales[column] && i < std::ssize(sums); i += columns)
        sums[i] = sums[i] + std::exchange(unscaled[i], Val()) * scales[column];
    };
    for (int64_t texel : llvm::seq(pieces.texels)) {
      Index along = piece.clamped * pieces.texels + texel;
      Val exists = k.mask({{piece.number, pieces.count},
                           {along * kComponents + k.component(), work.reduction.back()}});
      Vals inputs;
      for (int64_t row : llvm::seq(rows))
        inputs.push_back(select(
            exists,
            staged ? k.read(staged, pieces.placeOf(row, piece.clamped, k.space.constant(texel)))
                   : group.read(left, pointAt(row, 0, along)),
            0));

      for (int64_t column : llvm::seq(columns)) {
        Coordinates point = pointAt(0, column, along);
        std::optional<Scaled> scaled = scaledAt(k, group, right, point);
        Val scale = scaled && !scaled->scale.isVector() ? scaled->scale : Val();
        if (scale != scales[column])
          applyScale(column);
        scales[column] = scale;
        // A float past the end may be infinite, and zero times that is not zero.
        Val weights = scale ? scaled->steps : select(exists, group.read(right, point), 0);
        for (auto [row, input] : llvm::enumerate(inputs)) {
          Val &sum = (scale ? MutableArrayRef(unscaled) : sums)[row * columns + column];
          for (int64_t component : llvm::seq(kComponents))
            sum = sum ? sum + input[component] * weights[component]
                      : input[component] * weights[component];
        }
      }
    }
    llvm::for_each(llvm::seq(columns), applyScale);
  }

  Vals multiply() {
    auto accumulateStep = [&](const Step &step, Vals sums) {
      for (const Piece &piece : step)
        accumulate(piece, sums);
      return sums;
    };
    // Drivers move no load across a barrier, so what can be loaded before the prologue is.
    bool waits = schedule.getStaged() || (!work.stages.empty() && teams.threads > kPhoneThreads);
    Step first = waits ? fetch(k.space.constant(0)) : Step();
    if (ownTexels.size() == 1)
      group.prepareEpilogue(work.anchor, ownTexels[0].at);
    runPrologue();
    Vals sums = accumulateStep(first, Vals(rows * columns, k.constant(k.f32, 0)));

    // A ragged last step stays out of the loop, which then has no masks.
    int64_t done = waits ? 1 : 0, terms = unroll * teams.size * pieces.texels * kComponents;
    int64_t whole = std::max(work.reduction.back() / terms, done);
    sums = k.loop(whole - done, sums, [&](Index step, Vals partial) {
      return accumulateStep(fetch(step + done), std::move(partial));
    });
    if (whole * terms < work.reduction.back())
      sums = accumulateStep(fetch(k.space.constant(whole)), sums);
    return sums;
  }

  void finish(ArrayRef<Val> sums) {
    WorkgroupReduce board(k, teams, thread, rows * across, graph::Function::Add);
    int64_t perTeam = columns / kComponents;
    for (int64_t texel : llvm::seq(rows * perTeam))
      board.write(teams.teamOf(thread) * perTeam + texel / perTeam * across + texel % perTeam,
                  sums.slice(texel * kComponents, kComponents));
    board.reduce(kRadix);
    for (const Texel &texel : ownTexels) {
      k.when(texel.exists, [&] {
        group.bind(work.anchor, board.read(texel.number));
        group.storeResult(texel.at, group.resultAt(texel.at));
      });
    }
  }

  VectorsAttr schedule;
  const Product &problem;
  const graph::Access &left, &right;
  Teams teams;
  Pieces pieces;
  Extents rowExtents;
  /// A team's rows and columns, the texels across a workgroup, and a member's pieces in a step.
  int64_t rows, columns, across, unroll;

  Index thread, firstRow, firstTexel;
  Coordinates batch, ownColumns;
  SmallVector<Coordinates> ownRows;
  SmallVector<Texel> ownTexels;
  /// The left operand in shared memory, if it is there.
  Value staged;
};

} // namespace

void generate(const KernelContext &context, VectorsAttr schedule) {
  VectorGenerator(context, schedule).run();
}

} // namespace pumice::codegen
