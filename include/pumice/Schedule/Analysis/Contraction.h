// A matmul or a convolution, seen as a batch of M x K by K x N matrix products.

#ifndef PUMICE_SCHEDULE_ANALYSIS_CONTRACTION_H
#define PUMICE_SCHEDULE_ANALYSIS_CONTRACTION_H

#include "pumice/Graph/IR/Graph.h"
#include "pumice/Options.h"

namespace pumice::schedule {

/// The axes are classified from the op's Definition alone. The left operand must not vary along N.
/// Any other axis of the result is a batch axis if the right operand varies along it, and otherwise
/// a part of M.
///
/// For example, a 3 x 3 convolution from [1, 32, 28, 28] to [1, 64, 28, 28] has the M axes
/// (0, 2, 3) with m = 784, the N axis 1 with n = 64, and k = (3, 3, 32).
///
/// A grouped convolution is one such product for each group of channels, as long as the groups have
/// whole vec4s of outputs. Otherwise it is no contraction, and neither is a depthwise convolution.
struct Contraction {
  /// Classifies an anchor, whose result and reduction have the sizes `domain` and `reduction`.
  static std::optional<Contraction> of(graph::Computation anchor, ArrayRef<int64_t> domain,
                                       ArrayRef<int64_t> reduction, int64_t nAxis);

  /// Returns the result's coordinates, given those along the batch axes, the M axes and N. The
  /// last runs through all the groups.
  Coordinates resultAt(ArrayRef<Index> inBatch, ArrayRef<Index> inM, Index inN) const;
  /// The elements of an operand in a vector of 16 bytes, where floats are f16.
  int64_t perVector() const;

  Shape batchAxes, mAxes;
  /// `n` counts the columns of one group.
  int64_t batch, m, n, groups = 1;
  /// How many numbers each element of an operand holds: 4 for packed bytes, and otherwise 1.
  int64_t packing = 1;
  /// The sizes of the reduction's axes, with the innermost rounded up to whole vec4s.
  Shape k;
  /// The type that the sums are computed in: f32 for any floats, or else the integer type.
  Type accumulatorType;
};

/// Returns the narrowest type to which a kernel may round the operands of a matmul or a convolution
/// before it multiplies them. Cooperative matrices need that to be f16.
Type operandTypeOf(Operation *contraction, Precision precision);

/// Returns the entries of a list for the given axes.
template <typename List>
List along(ArrayRef<int64_t> axes, const List &all) {
  List some;
  for (int64_t axis : axes)
    some.push_back(all[axis]);
  return some;
}

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_ANALYSIS_CONTRACTION_H
