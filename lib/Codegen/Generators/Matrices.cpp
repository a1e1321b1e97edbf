// Matrix products and convolutions on cooperative matrices.
//
// Each step copies a slab of both operands to shared memory as f16, while the loads of the next are
// in flight. Matrix fragments have no coordinates, so the sums also go through shared memory, and
// threads run the epilogue on them a texel at a time. A large tile takes several rounds for that.

#include "../Parts/Fragments.h"
#include "../Parts/TileLoader.h"
#include "Generators.h"

namespace pumice::codegen {
namespace {

using namespace kernel;
using enum MatricesAttr::Axis;

/// Drivers move no load across a barrier, so the bias and the residual are loaded before the main
/// loop, where the registers can be spared.
constexpr int64_t kMaxEarlyTexels = 4;
/// Shared memory serves this many adjacent vectors at once.
constexpr int64_t kBankVectors = 8;

/// Permutes short lines, so that those which neighbouring threads take share no bank.
Index spread(const SharedTile &slab, Index line) {
  if (slab.vectors == 1 || slab.vectors >= kBankVectors || kBankVectors % slab.vectors != 0)
    return line;
  int64_t together = kBankVectors / slab.vectors;
  return line.floorDiv(kBankVectors) * kBankVectors + line % together * slab.vectors +
         (line % kBankVectors).floorDiv(together);
}

/// A texel never holds terms from two places in a window.
Extents depthOf(const Workload &work) {
  Extents depth = work.definition.reduction;
  if (depth.back().isFixed())
    depth.back() = roundUp(depth.back(), kComponents);
  return depth;
}

class MatrixGenerator : KernelContext {
public:
  MatrixGenerator(const KernelContext &context, MatricesAttr schedule)
      : KernelContext(context), schedule(schedule), problem(*work.product),
        rows(along(problem.rowAxes, work.extents).count()), depth(depthOf(work)),
        steps(ceilDiv(depth.count(), schedule.getTile(K))),
        prefetch(steps.isFixed() ? std::clamp<int64_t>(steps.bound(), 1, schedule.getPrefetch())
                                 : 1),
        shape(schedule.getShape()), fragments(schedule.getFragments()),
        threads(schedule.getThreads()), lhs(operandOf(M, 0)), rhs(operandOf(N, lhs.slab.end())),
        halves(k, group) {}

  void run() {
    Extents grid = {along(problem.batchAxes, work.extents).count(),
                    ceilDiv(rows, schedule.getTile(M)),
                    ceilDiv(work.extents[work.componentAxis], schedule.getTile(N))};
    k.launch(threads, grid.count(), schedule.getSubgroupSize(), maxGroups, [&](Index id) {
      Coordinates tile = k.delinearize(id, grid);
      batch = k.delinearize(tile[0], along(problem.batchAxes, work.extents));
      corner = {tile[1] * schedule.getTile(M), tile[2] * schedule.getTile(N)};
      thread = k.thread();
      subgroup = k.space.delinearize(k.subgroup(), schedule.getSubgroups().asArrayRef());
      int64_t operands = countBuffers(schedule) * rhs.slab.end();
      matrices.emplace(k, shape, std::max(operands, accumulatorTile(schedule).size()));
      SmallVector<Texel> texels = ownTexels(0);
      if (std::ssize(texels) <= kMaxEarlyTexels)
        prepare(texels);
      finish(multiply(), texels);
    });
  }

private:
  struct Operand {
    /// M or N.
    MatricesAttr::Axis outer;
    const graph::Access &access;
    /// Whether the slab's lines run along k, as the tensor's elements then do.
    bool alongDepth;
    SharedTile slab;
  };

  Operand operandOf(MatricesAttr::Axis outer, int64_t start) const {
    const graph::Access &access = work.definition.accesses[outer == M ? 0 : 1];
    Index innermost = getAffineDimExpr(work.domain.size() + problem.depth.size() - 1, work.context);
    bool alongDepth =
        dependsOn(access.coordinates[graph::contiguousAxis(access.source)], innermost);
    return {outer, access, alongDepth, operandTile(schedule, outer, alongDepth, start)};
  }

  /// The result's coordinates for a row and a column of this workgroup's product.
  Coordinates resultAt(Index row, Index column) const {
    return problem.resultAt(batch, k.space.delinearize(row, along(problem.rowAxes, work.extents)),
                            column);
  }

  void forOwnVectors(const SharedTile &slab,
                     function_ref<void(Index line, Index vector)> visit) const {
    forEachVector(slab, thread, threads,
                  [&](Index line, Index vector) { visit(spread(slab, line), vector); });
  }

  /// Loads this thread's share of both operands for one step, and waits for as little as it can.
  Vals fetch(Index step) {
    Vals fetched;
    for (const Operand &operand : {lhs, rhs}) {
      forOwnVectors(operand.slab, [&](Index line, Index vector) {
        Index inLine = vector * kHalvesPerVector + halves.eight;
        // Rows and columns past the end may hold anything, but terms past the end must be zero.
        Index outer = corner[operand.outer] + (operand.alongDepth ? line : inLine);
        if (operand.alongDepth)
          outer = k.clamp(outer, operand.outer == M ? problem.rows : problem.columns);
        Index number = step * schedule.getTile(K) + (operand.alongDepth ? inLine : line);
        Coordinates term = k.space.delinearize(number, depth);
        Bounds exists = {{number, depth.count()}};
        if (work.definition.reduction.back() != depth.back())
          exists.push_back({term.back(), work.definition.reduction.back()});

        // An operand reads only one of the row and the column.
        Coordinates point = resultAt(outer, outer);
        point.append(term);
        fetched.append(halves.fetch(operand.access, point, exists));
      });
    }
    return fetched;
  }

  void stage(ArrayRef<Val> fetched, Index buffer) {
    for (const Operand &operand : {lhs, rhs}) {
      forOwnVectors(operand.slab, [&](Index line, Index vector) {
        Val words = halves.finish(operand.access, fetched);
        k.when(k.mask({{line, operand.slab.lines}}),
               [&] { k.write(matrices->shared, buffer + operand.slab.at(line, vector), words); });
      });
    }
  }

  /// Where one of this subgroup's fragments starts in the workgroup's tile.
  Index startOf(MatricesAttr::Axis axis, int64_t fragment) const {
    return (subgroup[axis] * fragments[axis] + fragment) * shape[axis];
  }

  /// This subgroup's fragments of an operand, at one level along k.
  Vals loadFragments(const Operand &operand, Index buffer, int64_t level) const {
    return llvm::map_to_vector(llvm::seq(fragments[operand.outer]), [&](int64_t fragment) {
      Index line = startOf(operand.outer, fragment), inLine = startOf(K, level);
      if (!operand.alongDepth)
        std::swap(line, inLine);
      return matrices->load(operand.outer == M ? "lhs" : "rhs", operand.slab,
                            buffer + operand.slab.at(line, inLine.floorDiv(kHalvesPerVector)),
                            /*isColumnMajor=*/operand.alongDepth == (operand.outer == N));
    });
  }

  /// The fragments of both operands at one level.
  struct Level {
    Vals rows, columns;
  };

  /// What one step leaves for the next.
  struct Pipeline {
    Vals sums;
    /// The level whose products lag.
    Level held;
    /// What has been fetched for the coming steps.
    std::deque<Vals> fetched;

    StateParts parts() {
      StateParts all = {sums, held.rows, held.columns};
      all.append(fetched.begin(), fetched.end());
      return all;
    }
  };

  void advance(Pipeline &pipeline, Index step, bool fetches) {
    auto &[sums, held, fetched] = pipeline;
    Index buffer = step % countBuffers(schedule) * rhs.slab.end();
    stage(fetched.front(), buffer);
    fetched.pop_front();

    // With two barriers to a step, the products that lag fill the wait after each.
    int64_t count = std::ssize(sums);
    int64_t done = schedule.getLag() && !schedule.getDoubleBuffer() ? count / 2 : 0;
    matrices->accumulate(sums, held.rows, held.columns, 0, done);
    k.barrier();
    if (fetches)
      fetched.push_back(fetch(step + prefetch));
    for (int64_t level : llvm::seq(fragments[K])) {
      Level operands{loadFragments(lhs, buffer, level), loadFragments(rhs, buffer, level)};
      if (schedule.getLag())
        std::swap(operands, held);
      matrices->accumulate(sums, operands.rows, operands.columns, done, count);
      done = 0;
    }
    if (!schedule.getDoubleBuffer())
      k.barrier();
  }

  Vals multiply() {
    Pipeline pipeline{matrices->zeros("sum", fragments[M] * fragments[N])};
    if (schedule.getLag())
      pipeline.held = {matrices->zeros("lhs", fragments[M]), matrices->zeros("rhs", fragments[N])};
    for (int64_t step : llvm::seq(prefetch))
      pipeline.fetched.push_back(fetch(k.space.constant(step)));

    // A turn of the loop takes every load that is in flight, so that none has to move to another
    // register, which would wait for it.
    Extent turns = floorDiv(steps - prefetch, prefetch);
    loopWith(k, turns.toIndex(work.context), turns.bound(), pipeline, [&](Index turn) {
      for (int64_t step : llvm::seq(prefetch))
        advance(pipeline, turn * prefetch + step, /*fetches=*/true);
    });
    int64_t unfetched = steps.bound() % prefetch;
    for (int64_t step : llvm::seq(unfetched + prefetch))
      advance(pipeline, turns.toIndex(work.context) * prefetch + step, step < unfetched);

    if (schedule.getLag())
      matrices->accumulate(pipeline.sums, pipeline.held.rows, pipeline.held.columns);
    return pipeline.sums;
  }

  /// One texel of the result that this thread finishes.
  struct Texel {
    Val exists;
    Coordinates at;
    /// Of its first partial sum in shared memory.
    Index place;
  };

  /// What the first subgroups along k leave in a round. The others' sums follow.
  SharedTile partSlab() const {
    SharedTile slab = accumulatorTile(schedule);
    slab.lines /= schedule.getSubgroups()[K];
    return slab;
  }

  /// In the round of the epilogue that starts with this row of each subgroup's fragments.
  SmallVector<Texel> ownTexels(int64_t firstFragment) {
    int64_t height = roundFragments(schedule) * shape[M];
    SharedTile part = partSlab();
    SmallVector<Texel> texels;
    auto rowOf = [&](Index line) {
      Index fragment = line.floorDiv(height) * fragments[M] + firstFragment;
      return corner[M] + fragment * shape[M] + line % height;
    };
    forOwnVectors(part, [&](Index line, Index vector) {
      Val exists = k.mask({{line, part.lines}, {rowOf(line), rows}});
      line = k.clamp(line, part.lines);
      Index row = k.clamp(rowOf(line), problem.rows);
      texels.push_back({exists, resultAt(row, corner[N] + vector * kComponents + k.component()),
                        part.at(line, vector)});
    });
    return texels;
  }

  void prepare(ArrayRef<Texel> texels) {
    for (const Texel &texel : texels)
      group.prepareEpilogue(work.anchor, texel.at);
  }

  void finish(ArrayRef<Val> sums, ArrayRef<Texel> firstTexels) {
    int64_t count = roundFragments(schedule), perRound = count * fragments[N];
    // The sums take the operands' place. Without a double buffer, the last step ended in a barrier.
    if (schedule.getDoubleBuffer())
      k.barrier();
    finishRound(sums.take_front(perRound), firstTexels);
    for (int64_t first = count; first < fragments[M]; first += count) {
      k.barrier();
      finishRound(sums.slice(first * fragments[N], perRound), ownTexels(first));
    }
  }

  void finishRound(ArrayRef<Val> sums, ArrayRef<Texel> texels) {
    SharedTile part = partSlab();
    for (int64_t position : llvm::seq(std::ssize(sums))) {
      Index line = (subgroup[M] * roundFragments(schedule) + position / fragments[N]) * shape[M];
      Index vector = startOf(N, position % fragments[N]).floorDiv(kComponents);
      matrices->store(sums[position], part, subgroup[K] * part.size() + part.at(line, vector));
    }
    prepare(texels);
    k.barrier();

    // All the loads come before the first store, so that they overlap.
    Vals results;
    for (const Texel &texel : texels) {
      Val sum = matrices->readSums(texel.place);
      for (int64_t other : llvm::seq<int64_t>(1, schedule.getSubgroups()[K]))
        sum = sum + matrices->readSums(texel.place + other * part.size());
      group.bind(work.anchor, sum);
      results.push_back(group.resultAt(texel.at));
    }
    for (auto [texel, result] : llvm::zip_equal(texels, results))
      k.when(texel.exists, [&] { group.storeResult(texel.at, result); });
  }

  MatricesAttr schedule;
  const Product &problem;
  Extent rows;
  Extents depth;
  Extent steps;
  int64_t prefetch;
  ArrayRef<int64_t> shape, fragments;
  int64_t threads;
  Operand lhs, rhs;
  TileLoader halves;

  std::optional<Fragments> matrices;
  Index thread;
  Coordinates batch;
  /// The first row and column of the workgroup's tile.
  Coordinates corner;
  /// This subgroup's place along m, n and k.
  Coordinates subgroup;
};

} // namespace

void generate(const KernelContext &context, MatricesAttr schedule) {
  MatrixGenerator(context, schedule).run();
}

} // namespace pumice::codegen
