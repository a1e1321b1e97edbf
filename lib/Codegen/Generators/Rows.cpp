// Reductions over rows, and whatever is computed from them: softmax, norms, global pooling.
//
// A team of threads passes over its row once for each reduction, and once more for the result.

#include "Generators.h"
#include "pumice/Schedule/Analysis/SharedMemory.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// A thread with this few texels keeps them in registers from one pass to the next.
constexpr int64_t kMaxHeldTexels = 8;
/// With this few, a GPU that has subgroups also has registers for the other operands of the result.
constexpr int64_t kMaxEarlyTexels = 4;

class RowGenerator : KernelContext {
public:
  RowGenerator(const KernelContext &context, RowsAttr schedule)
      : KernelContext(context), threads(schedule.getThreads()), team(schedule.getTeam()),
        teams(threads / team), subgroupSize(schedule.getSubgroupSize()),
        // Neighbouring threads read neighbouring texels: of one row, or else of adjacent rows.
        memberStride(work.reducesComponents() ? 1 : teams) {}

  void run() {
    // The component axis goes last, as it does in memory.
    for (int64_t axis : llvm::seq(std::ssize(work.domain)))
      (llvm::is_contained(work.reducedAxes, axis) ? reducedAxes : keptAxes).push_back(axis);
    for (Shape *axes : {&reducedAxes, &keptAxes})
      std::ranges::stable_partition(*axes,
                                    [&](int64_t axis) { return axis != work.componentAxis; });
    Extent rows = along(keptAxes, work.texelExtents).count();
    length = along(reducedAxes, work.texelExtents).count();

    k.launch(threads, ceilDiv(rows, teams), subgroupSize, maxGroups, [&](Index id) {
      thread = k.threadBySubgroup();
      member = thread.floorDiv(memberStride) % team;
      Index number =
          id * teams + (work.reducesComponents() ? thread.floorDiv(team) : thread % teams);
      row = k.delinearize(number, along(keptAxes, work.texelExtents));

      prepareRow();
      for (graph::ReduceOp reduction : work.reductions)
        group.bind(reduction, reduceRow(reduction));
      storeRow({number, rows});
    });
  }

private:
  /// The coordinates of one texel of the row.
  Coordinates texelAt(Index texel) {
    Coordinates at(work.domain.size());
    Coordinates inRow = k.space.delinearize(texel, along(reducedAxes, work.texelExtents));
    for (auto [axes, coordinates] : {std::pair(&keptAxes, &row), std::pair(&reducedAxes, &inRow)})
      for (auto [axis, coordinate] : llvm::zip_equal(*axes, *coordinates))
        at[axis] =
            axis == work.componentAxis ? coordinate * kComponents + k.component() : coordinate;
    return at;
  }

  /// Visits this thread's texels of the row. The last may lie past its end.
  Vals pass(ArrayRef<Val> values, function_ref<Vals(Index texel, Vals)> visit) {
    Extent count = ceilDiv(length, team);
    auto body = [&](Index i, Vals current) { return visit(i * team + member, std::move(current)); };
    return count.bound() <= kMaxHeldTexels ? k.unroll(count.bound(), values, body)
                                           : k.loop(count, values, body);
  }

  /// Loads a norm's scale and shift along with the row, and not after waiting for its reductions.
  void prepareRow() {
    auto reduced =
        llvm::map_to_vector(work.reductions, [](graph::ReduceOp op) -> Value { return op; });
    int64_t count = ceilDiv(length, team).bound();
    if (subgroupSize > 0 && count <= kMaxEarlyTexels && work.resultExtents == work.extents)
      for (int64_t i : llvm::seq(count))
        group.prepareEpilogue(reduced, texelAt(member + i * team));
  }

  Val reduceRow(graph::ReduceOp reduction) {
    Type type = elementTypeOf(reduction);
    bool skipsNaN = graph::isSoftmaxMaximum(reduction);
    auto combine = [&](Val a, Val b) {
      return skipsNaN ? max(a, b) : applyFunction(reduction.getCombiner(), type, {a, b});
    };
    Val identity = k.texel(k.constant(graph::identityOf(reduction.getCombiner(), type)));

    Val result = pass(identity, [&](Index texel, Vals partial) -> Vals {
      Coordinates at = texelAt(texel);
      Bounds exists = {{texel, length}};
      if (work.reducesComponents())
        exists.push_back({at[work.componentAxis], work.extents[work.componentAxis]});
      Val value = group.at(reduction.getInput(), at);
      return {combine(partial[0], select(k.mask(exists), value, identity))};
    })[0];

    if (work.reducesComponents())
      result = combine(combine(result[0], result[1]), combine(result[2], result[3]));
    if (subgroupSize > 0)
      result = skipsNaN ? k.wrap(k.create<SubgroupReduceOp>(k.f32, graph::Function::Max, result))
                        : reduceSubgroup(reduction.getCombiner(), result);
    return shareWithTeam(result, combine);
  }

  /// In each round, threads that differ in one digit of their numbers combine their values. They
  /// do so in the same order, so all end up with the same bits.
  Val shareWithTeam(Val value, function_ref<Val(Val, Val)> combine) {
    for (int64_t done = std::max<int64_t>(subgroupSize, 1); done < team; done *= kRadix) {
      int64_t radix = std::min(kRadix, team / done), stride = done * memberStride;
      // The group's reductions may differ in their types, so the board holds words.
      if (board)
        k.barrier();
      else
        board = k.shared(value.typeWith(k.i32), threads);
      k.write(board, thread, value.convert<arith::BitcastOp>(k.i32));
      k.barrier();
      auto read = [&, type = elementTypeOf(value)](Index member) {
        return k.read(board, member).convert<arith::BitcastOp>(type);
      };
      Index first = thread.floorDiv(stride * radix) * (stride * radix) + thread % stride;
      value = read(first);
      for (int64_t digit : llvm::seq<int64_t>(1, radix))
        value = combine(value, read(first + digit * stride));
    }
    return value;
  }

  void storeRow(const Bound &rowExists) {
    auto store = [&](Index texel, const Bound &exists) {
      k.when(k.mask(exists),
             [&] { group.storeResult(texelAt(texel), group.resultAt(texelAt(texel))); });
    };
    // With one branch around all the texels, their loads can overlap.
    k.when(k.mask(rowExists), [&] {
      if (work.resultExtents != work.extents)
        return store(k.space.constant(0), {member, 1});
      pass({}, [&](Index texel, const Vals &) {
        store(texel, {texel, length});
        return Vals();
      });
    });
  }

  int64_t threads, team, teams, subgroupSize, memberStride;
  Shape keptAxes, reducedAxes;
  /// The texels in a row.
  Extent length;
  Index thread, member;
  /// Along the kept axes.
  Coordinates row;
  /// Shared memory with a place for each thread.
  Value board;
};

} // namespace

void generate(const KernelContext &context, RowsAttr schedule) {
  RowGenerator(context, schedule).run();
}

} // namespace pumice::codegen
