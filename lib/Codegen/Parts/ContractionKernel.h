#ifndef PUMICE_LIB_CODEGEN_PARTS_CONTRACTIONKERNEL_H
#define PUMICE_LIB_CODEGEN_PARTS_CONTRACTIONKERNEL_H

#include "../Generators/Generators.h"
#include "Accumulator.h"
#include "OperandLoader.h"

namespace pumice::codegen {

/// What the generators of matmuls and convolutions on cooperative matrices share: the workgroup's
/// tile, the sources of its operands, the software pipeline along K and the epilogue.
struct ContractionKernel : KernelContext {
  using Axis = MatricesAttr::Axis;

  const Contraction &problem = *work.contraction;
  Extents rowExtents = along(problem.mAxes, work.extents), reduction = paddedReduction();
  Coordinates batch;
  /// The first row and column of the workgroup's tile.
  Coordinates corner;
  /// The first column of its group of channels, and which of the `splits` it is.
  Index firstChannel, split;

  /// Launches a workgroup for each tile and split, and sets the members above for the body.
  /// Neighbouring workgroups have the same rows, or with `sharesColumns` the same columns.
  void launch(int64_t threads, int64_t subgroupSize, int64_t height, int64_t width,
              bool sharesColumns, function_ref<void()> body);

  /// Pads the innermost reduction axis, so that no vec4 spans two positions in a window.
  Extents paddedReduction() const;
  Coordinates resultAt(Index row, Index column) const;
  /// Locates element `number` along K, in a row of the left operand or a column of the right one.
  /// Rows and columns past the end may hold anything, but elements past the end of K are 0.
  OperandLoader::Source sourceOf(Axis operand, Index outer, Index number) const;

  /// Calls `issue` for the first `prefetch` iterations, and `iterate` for all. That must issue the
  /// loads for the iteration `ahead`, unless it is null. `state` is what both of them update.
  template <typename State>
  void pipeline(const Extent &iterations, int64_t prefetch, State &&state,
                function_ref<void(Index)> issue,
                function_ref<void(Index iteration, Index ahead)> iterate) {
    prefetch = std::clamp<int64_t>(iterations.isFixed() ? iterations.bound() : 1, 1, prefetch);
    for (int64_t i : llvm::seq(prefetch))
      issue(k.space.constant(i));
    // The loop is unrolled `prefetch` times, so that no pending load has to move to another
    // register, which would wait for it.
    Extent trips = floorDiv(iterations - prefetch, prefetch);
    loopWith(k, trips, state, [&](Index trip) {
      for (int64_t i : llvm::seq(prefetch))
        iterate(trip * prefetch + i, trip * prefetch + i + prefetch);
    });
    int64_t notIssued = iterations.bound() % prefetch;
    for (int64_t i : llvm::seq(notIssued + prefetch)) {
      Index iteration = trips.toIndex(work.context) * prefetch + i;
      iterate(iteration, i < notIssued ? iteration + prefetch : Index());
    }
  }

  /// Adjacent vec4s of the result that this thread stores, and where its generator finds the sums
  /// of the first. Those of the others follow.
  struct Output {
    Val exists;
    SmallVector<Coordinates, 2> vec4s;
    Index address;
  };
  /// With several `vec4s`, N must be a multiple of their columns.
  Output outputAt(Index row, Index column, Bound isOwn, Index address, int64_t vec4s = 1) const;
  /// Issues the loads of the outputs' bias and residual.
  void prepareEpilogue(ArrayRef<Output> outputs) const;
  /// Runs the epilogue and stores the outputs, or with `splits` stores their sums.
  void store(ArrayRef<Output> outputs, function_ref<Val(Index address)> sumsAt) const;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_CONTRACTIONKERNEL_H
