#ifndef PUMICE_LIB_CODEGEN_PARTS_EVALUATOR_H
#define PUMICE_LIB_CODEGEN_PARTS_EVALUATOR_H

#include "Checks.h"
#include "pumice/Kernel/Builder.h"
#include "pumice/Kernel/Functions.h"

namespace pumice::codegen {

using kernel::Val;
using kernel::Vals;

/// Builds the code for elements of a group's tensors, from the Definitions of its ops. Coordinates
/// that depend on the component give a vector, unless all its components would be equal.
/// Coordinates out of range are safe, and give some value.
///
/// A generator builds the reductions, and binds their results. Any other is a plain loop.
class Evaluator {
public:
  /// The kernel's arguments are the group's, and then the results.
  Evaluator(kernel::Builder &k, graph::GroupOp group, ValueRange arguments, bool isForPhone);

  Val at(Value tensor, ArrayRef<Index> coordinates);
  Val read(const graph::Access &access, ArrayRef<Index> point);
  /// Builds only the loads that `read` will need, short of reductions. They are then in flight
  /// together, and across a barrier.
  void loadAhead(const graph::Access &access, ArrayRef<Index> point);
  /// The body of `definition`, on elements of the type `type`, at a point of its iteration space.
  Val bodyAt(const graph::Definition &definition, Type type, ArrayRef<Index> point);

  /// The kernel's argument for one of the group's, or null for a tensor that is computed.
  Value memoryOf(Value tensor) const;

  /// From now on this is the tensor's value, wherever it is asked for.
  void bind(Value tensor, Val value) { bound[tensor] = value; }
  /// From now on the tensor's elements are read through this.
  using Reader = std::function<Val(ArrayRef<Index>)>;
  void provide(Value tensor, Reader reader) { readers[tensor] = std::move(reader); }

  /// Builds all of the result at these coordinates that needs none of the reductions' results.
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
  Coordinates applyStoreMap(ArrayRef<Index> point) const;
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
  ValueRange results;
  Value root;
  /// What the body yields after `root`.
  ValueRange others;
  AffineMapAttr storeMap;
  SmallVector<Operation *> gates;
  ValueRange arguments;
  bool isForPhone;
  Checks checks;
  DenseMap<Value, Val> bound;
  DenseMap<Value, Reader> readers;
  /// By tensor, then coordinates.
  std::map<Key, Val> built;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_EVALUATOR_H
