#ifndef PUMICE_LIB_CODEGEN_PARTS_EVALUATOR_H
#define PUMICE_LIB_CODEGEN_PARTS_EVALUATOR_H

#include "Checks.h"
#include "pumice/Kernel/Builder.h"
#include "pumice/Kernel/Functions.h"
#include "pumice/Target/Preferences.h"

namespace pumice::codegen {

using kernel::Val;
using kernel::Vals;

/// Generates the code for elements of a group's tensors, on demand and from the Definitions of its
/// ops. That is how views, prologues and epilogues fuse into any kernel.
///
/// Coordinates that depend on `k.component()` give a vec4, unless all four elements would be equal.
/// Coordinates out of range are safe, and give an arbitrary value. A generator builds the group's
/// reductions itself, and binds their results. Any other reduction becomes a plain loop.
class Evaluator {
public:
  /// `arguments` are the kernel's: the group's operands, and then the destinations of its results.
  /// Those are null in a kernel that writes only partial results.
  Evaluator(kernel::Builder &k, graph::GroupOp group, ValueRange arguments,
            const Preferences &preferences);

  Val at(Value tensor, ArrayRef<Index> coordinates);
  Val read(const graph::Access &access, ArrayRef<Index> point);
  /// Issues the loads that read() will need, up to any reduction. They are then in flight together,
  /// even across a barrier.
  void loadAhead(const graph::Access &access, ArrayRef<Index> point);
  /// Evaluates the body of `definition`, with the element type `type`, at a point of its iteration
  /// space.
  Val bodyAt(const graph::Definition &definition, Type type, ArrayRef<Index> point);

  /// Returns the kernel argument that holds a stored tensor, or null for a tensor that is computed.
  Value memoryOf(Value tensor) const;

  /// Makes at() return `value` for the tensor from now on, whatever the coordinates.
  void bind(Value tensor, Val value) { bound[tensor] = value; }
  /// Makes at() call `reader` for the tensor's elements from now on.
  using Reader = std::function<Val(ArrayRef<Index>)>;
  void provide(Value tensor, Reader reader) { readers[tensor] = std::move(reader); }

  /// Evaluates early the parts of the epilogue that do not depend on `reduced`, such as the loads
  /// of a bias and a residual.
  void prepareEpilogue(ArrayRef<Value> reduced, ArrayRef<Index> coordinates);

  /// Computes the group's results for a point of its iteration space, and returns the first.
  Val resultAt(ArrayRef<Index> point);
  /// Stores `value`, which resultAt() returned for the same point, and the group's other results.
  /// It applies the store map, so a generator need not know where a result goes.
  void storeResult(ArrayRef<Index> point, Val value);

  Checks &getChecks() { return checks; }

private:
  using Key = SmallVector<const void *>;

  Key keyOf(Value tensor, ArrayRef<Index> coordinates) const;
  Coordinates applyStoreMap(ArrayRef<Index> point);
  void store(int64_t result, ArrayRef<Index> coordinates, Val value);
  Val compute(Value tensor, ArrayRef<Index> coordinates);
  Val branchToPieces(Value tensor, const graph::Definition &definition,
                     ArrayRef<Index> coordinates);
  Val reduceAlone(Value tensor, const graph::Definition &definition, ArrayRef<Index> coordinates);
  Val loadPadded(const graph::Access &access, Coordinates coordinates);
  Val gather(const graph::Access &access, ArrayRef<Index> point);
  Val indexAt(Value tensor, ArrayRef<Index> indices, ArrayRef<Index> point);
  bool isVisible(Val value) const;

  kernel::Builder &k;
  graph::GroupOp group;
  SmallVector<Operation *> gates;
  ValueRange arguments;
  const Preferences &preferences;
  Checks checks;
  DenseMap<Value, Val> bound;
  DenseMap<Value, Reader> readers;
  /// The values that were already built, by tensor and coordinates.
  std::map<Key, Val> built;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_EVALUATOR_H
