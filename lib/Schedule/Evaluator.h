#ifndef PUMICE_LIB_SCHEDULE_EVALUATOR_H
#define PUMICE_LIB_SCHEDULE_EVALUATOR_H

#include "pumice/Kernel/Builder.h"

namespace pumice::schedule {

using kernel::Val;
using kernel::Vals;

/// `function` on elements of the logical type `type`, in their arithmetic type.
Val applyFunction(graph::Function function, Type type, ArrayRef<Val> arguments);
Val convertElement(Val value, Type from, Type to);
Val bitcastElement(Val value, Type from, Type to);

/// Builds the code for elements of a group's tensors, from the Definitions of its ops. Coordinates
/// that depend on the lane give a vector, unless all its lanes would be equal. Coordinates out of
/// range are safe, and give some value.
///
/// It builds no reduction: a generator does, and binds the result.
class Evaluator {
public:
  /// The kernel's arguments are the group's, and then the result.
  Evaluator(kernel::Builder &k, graph::GroupOp group, ValueRange arguments, bool isForPhone)
      : k(k), root(group.getRoot()), arguments(arguments), isForPhone(isForPhone) {}

  Val at(Value tensor, ArrayRef<Index> coordinates);
  /// The body of `definition`, on elements of the type `type`, at a point of its iteration space.
  Val bodyAt(const graph::Definition &definition, Type type, ArrayRef<Index> point);

  /// Eight elements as f16 in four words, or zeros where `bounds` fail. `eight` is a placeholder
  /// that runs over them.
  Val halvesAt(const graph::Access &access, ArrayRef<Index> point, const Bounds &bounds,
               Index eight);

  /// From now on this is the tensor's value, wherever it is asked for.
  void bind(Value tensor, Val value) { bound[tensor] = value; }

  /// Builds all of the result at these coordinates that does not need the anchor.
  void prepareEpilogue(Value anchor, ArrayRef<Index> coordinates);

  Val resultAt(ArrayRef<Index> coordinates) { return at(root, coordinates); }
  void storeResult(ArrayRef<Index> coordinates, Val value) {
    k.store(arguments.back(), coordinates, value);
  }

private:
  Val compute(Value tensor, ArrayRef<Index> coordinates);
  Val branchToPieces(Value tensor, const graph::Definition &definition,
                     ArrayRef<Index> coordinates);
  Val read(const graph::Access &access, ArrayRef<Index> point);
  Val loadPadded(const graph::Access &access, Coordinates coordinates);
  Val gather(const graph::Access &access, ArrayRef<Index> point);
  Val indexAt(Value tensor, ArrayRef<Index> indices, ArrayRef<Index> point);
  Val loadHalves(graph::Access access, Coordinates point, Bounds bounds, Index eight);
  bool isVisible(Val value) const;

  kernel::Builder &k;
  Value root;
  ValueRange arguments;
  bool isForPhone;
  DenseMap<Value, Val> bound;
  /// By tensor, then coordinates.
  std::map<SmallVector<const void *>, Val> built;
};

} // namespace pumice::schedule

#endif // PUMICE_LIB_SCHEDULE_EVALUATOR_H
