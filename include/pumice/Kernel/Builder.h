// Builds kernels: threads, loops, masks and memory, addressed by symbolic indices.

#ifndef PUMICE_KERNEL_BUILDER_H
#define PUMICE_KERNEL_BUILDER_H

#include "pumice/Kernel/Val.h"

namespace pumice::kernel {

class Builder : public ValBuilder {
public:
  /// Indices and extents may hold the given symbols. Each dispatch must have them, or others of the
  /// same ranges, as its `sizes`.
  Builder(OpBuilder &builder, func::FuncOp kernel, ArrayRef<Index> symbols = {})
      : ValBuilder(builder, kernel.getLoc()), space(kernel.getContext()), kernel(kernel),
        symbols(symbols) {}

  IndexSpace space;

  // Indices

  /// The variable for an index value. Its range follows from the op that defines it.
  Index variable(Value value);
  /// A variable in [0, extent) that has to be substituted before anything is built from it.
  Index placeholder(int64_t extent);
  /// An access whose coordinates depend on this variable is a vector.
  Index component();
  Index thread() { return variable(create<ThreadIdOp>(builder.getIndexType())); }
  Index subgroup() { return variable(create<SubgroupIdOp>(builder.getIndexType())); }
  /// Numbers the threads so that those of a subgroup are consecutive, which Vulkan does not promise
  /// of `thread`. It is the same if the launch fixes no subgroup size.
  Index threadBySubgroup();

  /// `index` where it is in [0, extent), and extent - 1 elsewhere.
  Index clamp(Index index, int64_t extent);
  Index clamp(Val index, int64_t extent);
  /// Coordinates that are known to be within the bounds, even for a position past the end.
  Coordinates delinearize(Index position, const Extents &extents);
  Coordinates atComponent(ArrayRef<Index> coordinates, int64_t position);
  Val emit(Index index);
  Val emit(const Extent &extent) { return emit(extent.toIndex(space.getContext())); }
  /// As an i32.
  Val emitWord(Index index) { return emit(index).convert<arith::IndexCastOp>(i32); }

  /// Whether `bound` holds for all values of `variable` or for none.
  bool isUniform(const Bound &bound, Index variable) const;
  /// Whether all the bounds hold: null if they always do, and a vector if the components may
  /// differ.
  Val mask(ArrayRef<Bound> bounds);

  // Control flow

  /// Sets the kernel's launch, and builds its body. The grid is folded to `maxGroups` an axis.
  void launch(int64_t threads, const Extent &groups, int64_t subgroupSize, int64_t maxGroups,
              function_ref<void(Index group)> body);
  /// Threads `values` through `count` steps.
  Vals loop(const Extent &count, ArrayRef<Val> values, function_ref<Vals(Index step, Vals)> body);
  /// The same for a count that the kernel computes, and that is at most `most`.
  Vals loop(Index count, int64_t most, ArrayRef<Val> values,
            function_ref<Vals(Index step, Vals)> body);
  /// The same without a loop.
  Vals unroll(int64_t count, ArrayRef<Val> values, function_ref<Vals(Index step, Vals)> body);
  /// A loop that threads no values.
  void repeat(const Extent &count, function_ref<void(Index step)> body);
  /// A null condition always holds.
  void when(Val condition, function_ref<void()> body);
  void barrier() { create<BarrierOp>(); }
  /// Sets one of the dispatch's flags if the condition holds in any component. Calls in one block
  /// share one branch, at the place of the last.
  void flag(int64_t number, Val failed);

  // Memory

  Val load(Value tensor, ArrayRef<Index> coordinates, TypedAttr fill = {});
  void store(Value tensor, ArrayRef<Index> coordinates, Val value);
  Value shared(Type element, int64_t count);
  /// Of a shared array, or of a buffer taken as an array of `type`.
  Val read(Value buffer, Index position, Type type = {});
  void write(Value buffer, Index position, Val value);

private:
  Interval rangeOf(Value value) const;
  Val emitSimplified(Index index);
  Val holds(const Bound &bound);
  Index variableFor(Index symbol);
  std::pair<AffineMap, SmallVector<Value>> toMap(ArrayRef<Index> coordinates);

  func::FuncOp kernel;
  Coordinates symbols;
  DenseMap<Index, Index> sizes;
  /// By the position of their variables.
  SmallVector<Value> values;
  DenseMap<Value, Index> variables;
  Index componentVariable;
  /// By block and number.
  DenseMap<std::pair<Block *, int64_t>, FlagOp> lastFlags;
};

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_BUILDER_H
