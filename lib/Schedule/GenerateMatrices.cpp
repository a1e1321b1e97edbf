// Matrix products and convolutions on cooperative matrices.
//
// Each step copies a slab of both operands to shared memory as f16, while the loads of the next are
// in flight. Matrix fragments have no coordinates, so the sums also go through shared memory, and
// threads run the epilogue on them a texel at a time.

#include "Generators.h"

namespace pumice::schedule {
namespace {

using namespace kernel;
using enum MatricesAttr::Axis;

/// Shared memory is an array of 16-byte vectors.
constexpr int64_t kVectorBytes = 16;
/// Drivers move no load across a barrier, so the bias and the residual are loaded before the main
/// loop, where the registers can be spared.
constexpr int64_t kMaxEarlyTexels = 4;

/// A matrix in shared memory. Each line is padded to an odd number of vectors, so that a column
/// falls into different banks.
struct Lines {
  int64_t count, vectors;

  int64_t stride() const { return vectors | 1; }
  int64_t size() const { return count * stride(); }
};

Lines operandLines(MatricesAttr schedule, MatricesAttr::Axis outer, bool alongDepth) {
  return {schedule.getTile(alongDepth ? outer : K),
          schedule.getTile(alongDepth ? K : outer) / kHalvesPerVector};
}

/// The subgroups along k each leave a tile of partial sums.
Lines sumLines(MatricesAttr schedule) {
  return {schedule.getSubgroups()[K] * schedule.getTile(M), schedule.getTile(N) / kLanes};
}

/// A texel never holds terms from two places in a window.
Extents depthOf(const Workload &work) {
  Extents depth = work.definition.reduction;
  if (depth.back().isFixed())
    depth.back() = roundUp(depth.back(), kLanes);
  return depth;
}

class MatrixGenerator : KernelContext {
public:
  MatrixGenerator(const KernelContext &context, MatricesAttr schedule)
      : KernelContext(context), schedule(schedule), problem(*work.product),
        rows(along(problem.rowAxes, work.extents).count()), depth(depthOf(work)),
        shape(schedule.getShape()), fragments(schedule.getFragments()),
        threads(schedule.getThreads()), lhs(slabOf(M, 0)), rhs(slabOf(N, lhs.lines.size())) {}

  void run() {
    Extents grid = {along(problem.batchAxes, work.extents).count(),
                    ceilDiv(rows, schedule.getTile(M)),
                    ceilDiv(work.extents[work.laneAxis], schedule.getTile(N))};
    k.launch(threads, grid.count(), schedule.getSubgroupSize(), maxGroups, [&](Index id) {
      Coordinates tile = k.delinearize(id, grid);
      batch = k.delinearize(tile[0], along(problem.batchAxes, work.extents));
      corner = {tile[1] * schedule.getTile(M), tile[2] * schedule.getTile(N)};
      thread = k.thread();
      subgroup = k.space.delinearize(k.subgroup(), schedule.getSubgroups().asArrayRef());
      eight = k.placeholder(kHalvesPerVector);
      shared = k.shared(VectorType::get(4, k.i32),
                        std::max(rhs.start + rhs.lines.size(), sumLines(schedule).size()));
      SmallVector<Texel> texels = ownTexels();
      if (std::ssize(texels) <= kMaxEarlyTexels)
        for (const Texel &texel : texels)
          group.prepareEpilogue(work.anchor, texel.at);
      finish(multiply(), texels);
    });
  }

private:
  /// One operand's part of shared memory.
  struct Slab {
    MatricesAttr::Axis outer;
    /// Whether its lines run along k, as the tensor's elements then do.
    bool alongDepth;
    Lines lines;
    int64_t start;
  };

  const graph::Access &accessOf(MatricesAttr::Axis outer) const {
    return work.definition.accesses[outer == M ? 0 : 1];
  }

  Slab slabOf(MatricesAttr::Axis outer, int64_t start) const {
    const graph::Access &access = accessOf(outer);
    Index innermost = getAffineDimExpr(work.domain.size() + problem.depth.size() - 1, work.context);
    bool alongDepth =
        dependsOn(access.coordinates[graph::contiguousAxis(access.source)], innermost);
    return {outer, alongDepth, operandLines(schedule, outer, alongDepth), start};
  }

  MatrixType matrix(StringRef role) const {
    return MatrixType::get(work.context, role, shape[M], shape[N], shape[K]);
  }

  /// The result's coordinates for a row and a column of this workgroup's product.
  Coordinates resultAt(Index row, Index column) const {
    Coordinates at(work.domain.size(), column);
    const Coordinates inRows = k.space.delinearize(row, along(problem.rowAxes, work.extents));
    for (auto [axes, coordinates] :
         {std::pair(&problem.batchAxes, &batch), {&problem.rowAxes, &inRows}})
      for (auto [axis, coordinate] : llvm::zip_equal(*axes, *coordinates))
        at[axis] = coordinate;
    return at;
  }

  /// Visits this thread's vectors of `lines`, by line and by position in it.
  void forEachVector(Lines lines, function_ref<void(Index line, Index vector)> visit) const {
    for (int64_t round : llvm::seq(ceilDiv(lines.count * lines.vectors, threads))) {
      Index number = thread + round * threads;
      visit(number.floorDiv(lines.vectors), number % lines.vectors);
    }
  }

  /// Loads this thread's share of both operands for one step.
  Vals fetch(Index step) {
    Vals vectors;
    for (const Slab *slab : {&lhs, &rhs}) {
      forEachVector(slab->lines, [&](Index line, Index vector) {
        Index inLine = vector * kHalvesPerVector + eight;
        // Rows and columns past the end may hold anything, but terms past the end must be zero.
        Index outer = corner[slab->outer] + (slab->alongDepth ? line : inLine);
        if (slab->alongDepth)
          outer = k.clamp(outer, slab->outer == M ? problem.rows : problem.columns);
        Index number = step * schedule.getTile(K) + (slab->alongDepth ? inLine : line);
        Coordinates term = k.space.delinearize(number, depth);
        Bounds exists = {{number, depth.count()}};
        if (work.definition.reduction.back() != depth.back())
          exists.push_back({term.back(), work.definition.reduction.back()});

        Coordinates point = resultAt(outer, outer);
        point.append(term);
        vectors.push_back(group.halvesAt(accessOf(slab->outer), point, exists, eight));
      });
    }
    return vectors;
  }

  void stage(ArrayRef<Val> vectors) {
    for (const Slab *slab : {&lhs, &rhs}) {
      forEachVector(slab->lines, [&](Index line, Index vector) {
        k.when(k.mask({{line, slab->lines.count}}), [&] {
          k.write(shared, line * slab->lines.stride() + vector + slab->start, vectors.front());
        });
        vectors = vectors.drop_front();
      });
    }
    k.barrier();
  }

  /// Where one of this subgroup's fragments starts in the workgroup's tile.
  Index startOf(MatricesAttr::Axis axis, int64_t fragment) const {
    return (subgroup[axis] * fragments[axis] + fragment) * shape[axis];
  }

  Vals loadFragments(const Slab &slab, int64_t level) {
    Vals loaded;
    for (int64_t fragment : llvm::seq(fragments[slab.outer])) {
      Index line = startOf(slab.outer, fragment), inLine = startOf(K, level);
      if (!slab.alongDepth)
        std::swap(line, inLine);
      Index offset = line * slab.lines.stride() + inLine.floorDiv(kHalvesPerVector) + slab.start;
      bool isColumnMajor = slab.alongDepth == (slab.outer == N);
      loaded.push_back(k.make<MatrixLoadOp>(matrix(slab.outer == M ? "lhs" : "rhs"), shared,
                                            k.emit(offset), slab.lines.stride(), isColumnMajor));
    }
    return loaded;
  }

  Vals accumulate(Vals sums) {
    for (int64_t level : llvm::seq(fragments[K])) {
      Vals left = loadFragments(lhs, level), columns = loadFragments(rhs, level);
      for (auto [position, sum] : llvm::enumerate(sums))
        sum = k.make<MatrixMulAddOp>(sum.getType(), left[position / columns.size()],
                                     columns[position % columns.size()], sum);
    }
    k.barrier();
    return sums;
  }

  Vals multiply() {
    size_t count = fragments[M] * fragments[N];
    Vals state(count, k.make<MatrixZeroOp>(matrix("sum")));
    state.append(fetch(k.space.constant(0)));
    Extent steps = ceilDiv(depth.count(), schedule.getTile(K));
    state = k.loop(steps - 1, state, [&](Index step, Vals current) {
      stage(ArrayRef(current).drop_front(count));
      Vals next = fetch(step + 1);
      current.truncate(count);
      current = accumulate(current);
      current.append(next);
      return current;
    });
    stage(ArrayRef(state).drop_front(count));
    state.truncate(count);
    return accumulate(state);
  }

  /// One texel of the result that this thread finishes.
  struct Texel {
    Val exists;
    Coordinates at;
    /// Of its first partial sum in shared memory.
    Index place;
  };

  SmallVector<Texel> ownTexels() {
    Lines lines{schedule.getTile(M), sumLines(schedule).vectors};
    SmallVector<Texel> texels;
    forEachVector(lines, [&](Index line, Index vector) {
      Val exists = k.mask({{line, lines.count}, {corner[M] + line, rows}});
      line = k.clamp(line, lines.count);
      Index row = k.clamp(corner[M] + line, problem.rows);
      texels.push_back({exists, resultAt(row, corner[N] + vector * kLanes + k.lane()),
                        line * lines.stride() + vector});
    });
    return texels;
  }

  void finish(ArrayRef<Val> sums, ArrayRef<Texel> texels) {
    int64_t stride = sumLines(schedule).stride(), height = schedule.getTile(M);
    for (auto [position, sum] : llvm::zip(llvm::seq(std::ssize(sums)), sums)) {
      Index line = subgroup[K] * height + startOf(M, position / fragments[N]);
      Index offset = line * stride + startOf(N, position % fragments[N]).floorDiv(kLanes);
      k.create<MatrixStoreOp>(sum, shared, k.emit(offset), stride);
    }
    k.barrier();

    // All the loads come before the first store, so that they overlap.
    Vals results;
    for (const Texel &texel : texels) {
      auto partial = [&](int64_t part) {
        return k.read(shared, texel.place + part * height * stride)
            .convert<arith::BitcastOp>(k.f32);
      };
      Val sum = partial(0);
      for (int64_t part : llvm::seq<int64_t>(1, schedule.getSubgroups()[K]))
        sum = sum + partial(part);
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
  ArrayRef<int64_t> shape, fragments;
  int64_t threads;
  Slab lhs, rhs;

  Value shared;
  Index thread, eight;
  Coordinates batch;
  /// The first row and column of the workgroup's tile.
  Coordinates corner;
  /// This subgroup's place along m, n and k.
  Coordinates subgroup;
};

} // namespace

int64_t MatricesAttr::getThreads() const { return product(getSubgroups()) * getSubgroupSize(); }

int64_t MatricesAttr::getSharedBytes() const {
  int64_t operands = 0;
  for (Axis outer : {M, N})
    operands +=
        std::max(operandLines(*this, outer, true).size(), operandLines(*this, outer, false).size());
  return std::max(operands, sumLines(*this).size()) * kVectorBytes;
}

void generate(const KernelContext &context, MatricesAttr schedule) {
  MatrixGenerator(context, schedule).run();
}

} // namespace pumice::schedule
