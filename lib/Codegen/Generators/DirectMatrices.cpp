// Matmuls, and convolutions as implicit matmuls, on fragments whose layout is known.
//
// The order of a sum is free as long as both operands agree on it. So one load of 16 bytes gives a
// thread its words for two multiplications: a quad reads 64 adjacent bytes of a row or a column,
// which we call a step. The order of the columns is free too, and is chosen so that a thread's sums
// are whole vec4s. Neither operands nor sums then need shared memory, and the loop has no barrier.
//
// In each iteration of the software pipeline, a subgroup multiplies the vectors of each of its
// steps, and then reuses their registers for the loads of `prefetch` iterations ahead.
//
// With `staged`, several subgroups share their rows. The workgroup loads those once, and writes
// them to a double buffer in the order in which threads read them. Subgroups along K add up their
// sums through shared memory at the end.

#include "../Parts/ContractionKernel.h"
#include "../Parts/WorkgroupReduce.h"

namespace pumice::codegen {
namespace {

using namespace kernel;
using enum MatricesAttr::Axis;

/// The epilogue has the loads of this many vec4s in flight. More would not fit the registers.
constexpr int64_t kVec4sAtOnce = 16;

struct DirectGenerator : ContractionKernel {
  DirectMatricesAttr schedule;

  ArrayRef<int64_t> subgroups = schedule.getSubgroups(), fragments = schedule.getFragments();
  Index zero = k.space.constant(0), inSubgroup = k.subgroupThread();
  Index thread = k.subgroup() * kFragmentThreads + inSubgroup;
  Index quad = inSubgroup.floorDiv(kQuadSize), member = inSubgroup % kQuadSize;
  Coordinates subgroup = k.space.delinearize(k.subgroup(), subgroups);
  /// The first row and column of the subgroup's tile.
  Index top = corner[M] + subgroup[M] * fragments[M] * kFragmentSide;
  Index left = corner[N] + subgroup[N] * fragments[N] * kFragmentSide;

  DirectTiles tiles{schedule};
  Value array = tiles.size() > 0 ? k.shared(VectorType::get(kComponents, k.i32), tiles.size())
                                 : Value();
  std::array<OperandLoader, 2> loaders = {
      OperandLoader(k, group, work.definition.accesses[M], /*defers=*/true),
      OperandLoader(k, group, work.definition.accesses[N], /*defers=*/true)};
  /// A thread takes adjacent vectors of quantized weights, whose words then come in one load.
  bool hasCodes = isQuantized(work);
  /// Whether both operands have the elements of each vector in the order that suits those codes.
  bool isInterleaved = false;

  /// The adjacent vec4s in each of a thread's outputs.
  int64_t vec4s = storesPairs(schedule.getSubgroups(), schedule.getFragments(), problem) ? 2 : 1;

  FragmentAccumulator accumulator{k, problem.accumulatorType, fragments[M], fragments[N]};
  /// Each fragment along N takes two rhs.
  int64_t halves = 2 * fragments[N];
  /// The loads in flight for each step, and for each iteration's staged rows.
  std::deque<Vals> pendingSteps, pendingRows;

  void run() {
    SmallVector<Output> outputs;
    auto issue = [&](Index iteration) {
      issueRows(iteration);
      for (int64_t step : llvm::seq(fragments[K]))
        issueStep(iteration, step);
      isInterleaved = loaders[N].interleaveIfCheaper();
    };
    pipeline(ceilDiv(reduction.count(), schedule.getTile(K) * problem.perVector() * splits()),
             schedule.getPrefetch(), std::tie(accumulator.sums, pendingSteps, pendingRows), issue,
             [&](Index iteration, Index ahead) {
               // Once the last loads of operands are issued, there is room for the epilogue's.
               if (!ahead && pendingSteps.size() == static_cast<size_t>(fragments[K])) {
                 outputs = ownOutputs();
                 if (std::ssize(outputs) * vec4s <= kVec4sAtOnce / 2)
                   prepareEpilogue(outputs);
               }
               iterate(iteration, ahead);
             });
    storeAll(outputs);
  }

  /// Returns the first column of one of a member's outputs in a row.
  Index columnOf(Index output, Index ofMember) const {
    return left + (output * kQuadSize + ofMember) * vec4s * kComponents;
  }

  /// Issues the loads for one vector of a row or a column. `vector` counts within the iteration.
  Vals issueVector(Axis operand, Index outer, Index iteration, Index vector) {
    vector = vector + (iteration * splits() + split) * schedule.getTile(K);
    // Rows beyond the run's own repeat its last one, which is in the cache.
    Extent rows = rowExtents.count();
    outer = operand == N     ? k.clamp(outer, problem.n)
            : rows.isFixed() ? k.clamp(outer, problem.m)
                             : k.clamp(min(k.emit(outer), k.emit(rows - 1)), problem.m);
    return loaders[operand].issue(
        sourceOf(operand, outer, vector * problem.perVector() + loaders[operand].getElement()));
  }

  /// The pending values are those of the columns, and then those of any rows.
  void issueStep(Index iteration, int64_t step) {
    Index vector = subgroup[K] * fragments[K] * kQuadSize +
                   (hasCodes ? member * fragments[K] + step : member + step * kQuadSize);
    Vals &pending = pendingSteps.emplace_back();
    // Member t holds the sums of the columns that quads 2t and 2t + 1 load. So those take the first
    // two columns of its output for one rhs, the next two for the next, and so on.
    for (int64_t half : llvm::seq(halves))
      pending.append(issueVector(N,
                                 columnOf(zero + half / 2 / vec4s, quad.floorDiv(2)) +
                                     half % (2 * vec4s) * 2 + quad % 2,
                                 iteration, vector));
    for (int64_t eighth : llvm::seq(schedule.getStaged() ? 0 : 2 * fragments[M]))
      pending.append(issueVector(M, top + eighth * kQuads + quad, iteration, vector));
  }

  /// Calls visit(pair, vector) for this thread's share of the staged rows. A pair is the rows g and
  /// g + 8 of a fragment. The last may be past the end.
  void forEachPair(function_ref<void(Index, Index)> visit) const {
    int64_t vectors = schedule.getTile(K);
    for (int64_t first = 0; first < schedule.getTile(M) / 2 * vectors;
         first += schedule.getThreads())
      visit((thread + first).floorDiv(vectors), (thread + first) % vectors);
  }

  void issueRows(Index iteration) {
    if (!schedule.getStaged())
      return;
    Vals &pending = pendingRows.emplace_back();
    forEachPair([&](Index pair, Index vector) {
      Index row = corner[M] + pair.floorDiv(kQuads) * kFragmentSide + pair % kQuads;
      for (int64_t below : {int64_t{0}, kQuads})
        pending.append(issueVector(M, row + below, iteration, vector));
    });
  }

  /// Takes the vectors of a pair of rows off `pending`, and returns their two lhs.
  std::array<Val, 2> finishPair(ArrayRef<Val> &pending) {
    auto finish = [&] {
      Val words = loaders[M].finish(pending);
      return isInterleaved ? OperandLoader::interleave(words) : words;
    };
    Val upper = finish(), lower = finish();
    return {k.vector({upper[0], lower[0], upper[1], lower[1]}),
            k.vector({upper[2], lower[2], upper[3], lower[3]})};
  }

  void stageRows(Index buffer) {
    ArrayRef<Val> pending = pendingRows.front();
    forEachPair([&](Index pair, Index vector) {
      std::array<Val, 2> both = finishPair(pending);
      int64_t own = hasCodes ? fragments[K] : 1;
      Index step = vector.floorDiv(own * kQuadSize) * own + vector % own;
      Index reader = pair % kQuads * kQuadSize + vector.floorDiv(own) % kQuadSize;
      k.when(k.mask(Bound{pair, schedule.getTile(M) / 2}), [&] {
        for (int64_t slice : {0, 1})
          k.write(array, buffer + tiles.at(pair.floorDiv(kQuads), step, slice, reader),
                  both[slice]);
      });
    });
    pendingRows.pop_front();
    k.barrier();
  }

  void iterate(Index iteration, Index ahead) {
    Index buffer = iteration % 2 * tiles.bufferSize;
    if (schedule.getStaged())
      stageRows(buffer);
    if (ahead)
      issueRows(ahead);
    for (int64_t step : llvm::seq(fragments[K])) {
      multiplyStep(buffer, step);
      if (ahead)
        issueStep(ahead, step);
    }
  }

  void multiplyStep(Index buffer, int64_t step) {
    ArrayRef<Val> pending = pendingSteps.front();
    Vals columns;
    while (std::ssize(columns) < halves)
      columns.push_back(loaders[N].finish(pending));
    SmallVector<std::array<Val, 2>> rows;
    while (!pending.empty())
      rows.push_back(finishPair(pending));
    pendingSteps.pop_front();

    for (int64_t slice : {0, 1})
      for (int64_t row : llvm::seq(fragments[M])) {
        Index at = tiles.at(subgroup[M] * fragments[M] + row, subgroup[K] * fragments[K] + step,
                            slice, inSubgroup);
        Val lhs = rows.empty() ? k.read(array, buffer + at) : rows[row][slice];
        for (int64_t half : llvm::seq(halves))
          accumulator.multiplyAdd(row, half, lhs, columns[half], slice);
      }
  }

  /// Returns one of the thread's vec4s of sums, which are numbered by row and then by column.
  Val ownSums(int64_t number) const {
    return accumulator.vec4At(number / fragments[N], number % fragments[N]);
  }

  /// The subgroups along K take the outputs by turns. An address is the number of a vec4.
  SmallVector<Output> ownOutputs() const {
    int64_t count = tiles.outputs / vec4s, inRow = fragments[N] / vec4s;
    SmallVector<Output> outputs;
    for (int64_t first = 0; first < count; first += subgroups[K]) {
      Index number = k.space.simplify(k.clamp(subgroup[K] + first, count));
      outputs.push_back(outputAt(top + number.floorDiv(inRow) * kQuads + quad,
                                 columnOf(number % inRow, member), {subgroup[K] + first, count},
                                 number * vec4s, vec4s));
    }
    return outputs;
  }

  void storeAll(ArrayRef<Output> outputs) {
    WorkgroupReduce totals(k, {schedule.getThreads(), subgroups[K]}, thread, tiles.partialSums,
                           {graph::Function::Add, problem.accumulatorType}, array);
    Index tile = subgroup[M] * subgroups[N] + subgroup[N];
    auto addressOf = [&](Index number) {
      return (tile * tiles.outputs + number) * kFragmentThreads + inSubgroup;
    };
    if (subgroups[K] > 1) {
      // The sums overwrite the staged rows.
      if (schedule.getStaged())
        k.barrier();
      for (int64_t number : llvm::seq(tiles.outputs))
        totals.writePartial(addressOf(zero + number), {}, subgroup[K], ownSums(number));
      totals.reduce();
    }
    for (size_t first = 0; first < outputs.size(); first += kVec4sAtOnce / vec4s)
      store(outputs.drop_front(first).take_front(kVec4sAtOnce / vec4s), [&](Index number) {
        return subgroups[K] > 1 ? totals.read(addressOf(number)) : ownSums(*constantOf(number));
      });
  }
};

} // namespace

void generate(const KernelContext &context, DirectMatricesAttr schedule) {
  ContractionKernel base{context};
  // Workgroups that run together share the larger operand, which is then read from memory once.
  base.launch(schedule.getThreads(), kFragmentThreads, schedule.getTile(M), schedule.getTile(N),
              /*sharesColumns=*/base.problem.m < base.problem.n,
              [&] { DirectGenerator{base, schedule}.run(); });
}

} // namespace pumice::codegen
