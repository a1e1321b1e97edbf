// Builds kernels: thread ids, loops, masks, and memory accesses at symbolic indices.

#ifndef PUMICE_KERNEL_BUILDER_H
#define PUMICE_KERNEL_BUILDER_H

#include "pumice/Kernel/Val.h"

namespace pumice::kernel {

class Builder : public ValBuilder {
public:
  /// Indices and extents may contain `symbols`. Each dispatch of the kernel must list them, or
  /// other symbols with the same ranges, as its `sizes`.
  Builder(OpBuilder &builder, func::FuncOp kernel, ArrayRef<Index> symbols = {})
      : ValBuilder(builder, kernel.getLoc()), space(kernel.getContext()), kernel(kernel),
        symbols(symbols) {}

  IndexSpace space;

  // Indices

  /// Returns the index variable for a value of type index. Its range is inferred from the defining
  /// op.
  Index variable(Value value);
  /// Returns a variable in [0, extent) that has no value. It must be substituted before any code is
  /// emitted from it.
  Index placeholder(int64_t extent);
  /// Returns the variable that takes the values 0 to 3 at once. An access whose coordinates depend
  /// on it loads or stores a vec4.
  Index component();
  Index thread() { return variable(create<ThreadIdOp>(builder.getIndexType())); }
  Index subgroupThread() { return variable(create<SubgroupThreadIdOp>(builder.getIndexType())); }
  Index subgroup() { return variable(create<SubgroupIdOp>(builder.getIndexType())); }
  /// Returns a thread id in which each subgroup's threads are consecutive. Vulkan does not
  /// guarantee that for thread(). If the launch fixes no subgroup size, this returns thread().
  Index threadBySubgroup();

  /// Returns `index` if it is in [0, extent), and extent - 1 otherwise, even if it is negative.
  Index clamp(Index index, int64_t extent);
  Index clamp(Val index, int64_t extent);
  /// Returns the coordinates of a row-major position. They are provably within the extents' bounds,
  /// even for a position past the end.
  Coordinates delinearize(Index position, const Extents &extents);
  Coordinates atComponent(ArrayRef<Index> coordinates, int64_t position);
  Val emit(Index index);
  Val emit(const Extent &extent) { return emit(extent.toIndex(space.getContext())); }
  /// Emits an index as an i32.
  Val emitWord(Index index) { return emit(index).convert<arith::IndexCastOp>(i32); }

  /// Returns whether `bound` provably has the same truth value for all values of `variable`.
  bool isUniform(const Bound &bound, Index variable) const;
  /// Emits the test that all the bounds hold. Returns null if they always do, and a vector if the
  /// result may differ between components.
  Val mask(ArrayRef<Bound> bounds);

  // Control flow

  /// Sets the kernel's launch attribute, and builds its body. The workgroups are folded into a 2D
  /// grid of at most `maxGroups` per row, and `body` gets the linear workgroup id.
  void launch(int64_t threads, const Extent &groups, int64_t subgroupSize, int64_t maxGroups,
              function_ref<void(Index group)> body);
  /// Builds a loop of `count` iterations that carries `values`, and returns their final values.
  Vals loop(const Extent &count, ArrayRef<Val> values, function_ref<Vals(Index step, Vals)> body);
  /// Builds a loop whose count the kernel computes at run time. The count must be at most `most`.
  Vals loop(Index count, int64_t most, ArrayRef<Val> values,
            function_ref<Vals(Index step, Vals)> body);
  /// Builds `count` copies of the body, passing `values` from each to the next.
  Vals unroll(int64_t count, ArrayRef<Val> values, function_ref<Vals(Index step, Vals)> body);
  /// Builds a loop that carries no values.
  void repeat(const Extent &count, function_ref<void(Index step)> body);
  void barrier() { create<BarrierOp>(); }
  /// Sets one of the dispatch's flags if `failed` is true in any component. Calls for the same flag
  /// in one block share a single branch, at the position of the last call.
  void flag(int64_t number, Val failed);

  // Memory

  Val load(Value tensor, ArrayRef<Index> coordinates, TypedAttr fill = {});
  void store(Value tensor, ArrayRef<Index> coordinates, Val value);
  Value shared(Type element, int64_t count);
  /// Reads an element of a shared array, or of a buffer viewed as an array of `type`.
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
  /// The value of each variable, indexed by the variable's position.
  SmallVector<Value> values;
  DenseMap<Value, Index> variables;
  Index componentVariable;
  /// The latest flag op for each block and flag number.
  DenseMap<std::pair<Block *, int64_t>, FlagOp> lastFlags;
};

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_BUILDER_H
