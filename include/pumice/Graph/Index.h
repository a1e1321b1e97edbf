// The index library: integer expressions over bounded variables. Views, layouts and tiles are all
// index maps; composing them and simplifying the result is what proves an access contiguous,
// uniform or in bounds.

#ifndef PUMICE_GRAPH_INDEX_H
#define PUMICE_GRAPH_INDEX_H

#include "pumice/Support/MLIR.h"

namespace pumice {

/// Division rounds down and remainders are never negative, as in MLIR's affine maps.
using Index = AffineExpr;
using Coordinates = SmallVector<Index>;

/// Both ends are included.
struct Interval {
  int64_t min = 0;
  int64_t max = 0;

  bool within(int64_t extent) const { return min >= 0 && max < extent; }
};

/// The condition 0 <= index < extent.
struct Bound {
  Index index;
  int64_t extent;
};
using Bounds = SmallVector<Bound>;

/// A set of variables with their ranges.
class IndexSpace {
public:
  /// Starts with one variable in [0, extent) for each extent.
  explicit IndexSpace(MLIRContext *context, ArrayRef<int64_t> extents = {});

  /// Simplified sums list older variables first, so that the part of a sum that an inner loop does
  /// not change is a subexpression.
  Index addVariable(Interval range);
  Index constant(int64_t value) const { return getAffineConstantExpr(value, context); }
  MLIRContext *getContext() const { return context; }

  /// Holds every value that `index` takes.
  Interval range(Index index) const;
  Index simplify(Index index) const;
  Coordinates simplify(ArrayRef<Index> coordinates) const;

  /// The row-major position of `coordinates` in `shape`.
  Index linearize(ArrayRef<Index> coordinates, ArrayRef<int64_t> shape) const;
  /// The inverse. A position past the end overflows the outermost axis longer than 1.
  Coordinates delinearize(Index position, ArrayRef<int64_t> shape) const;

private:
  MLIRContext *context;
  SmallVector<Interval> ranges;
};

/// The first `count` variables.
Coordinates axisVariables(MLIRContext *context, int64_t count);
/// Puts `values` in the place of the first variables.
Coordinates compose(ArrayRef<Index> map, ArrayRef<Index> values);
Coordinates substitute(ArrayRef<Index> coordinates, Index variable, Index value);
Bounds boundsOf(ArrayRef<Index> coordinates, ArrayRef<int64_t> shape);

bool dependsOn(Index index, Index variable);
bool dependsOn(ArrayRef<Index> coordinates, Index variable);
std::optional<int64_t> constantOf(Index index);
int64_t evaluate(Index index, ArrayRef<int64_t> variables);

} // namespace pumice

#endif // PUMICE_GRAPH_INDEX_H
