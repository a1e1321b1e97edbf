// The index library: integer expressions over bounded variables. Views, layouts and tiles are all
// index maps; composing them and simplifying the result is what proves an access contiguous,
// uniform or in bounds.

#ifndef PUMICE_GRAPH_INDICES_INDEX_H
#define PUMICE_GRAPH_INDICES_INDEX_H

#include "pumice/Graph/Indices/Extent.h"

namespace pumice {

/// The condition 0 <= index < extent.
struct Bound {
  Index index;
  Extent extent;
};
using Bounds = SmallVector<Bound>;

/// A set of variables with their ranges. Its indices may hold symbols too.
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
  Index linearize(ArrayRef<Index> coordinates, const Extents &shape) const;
  /// The inverse. A position past the end overflows the outermost axis longer than 1.
  Coordinates delinearize(Index position, const Extents &shape) const;
  /// Whether the condition holds whatever the variables and symbols are.
  bool alwaysHolds(const Bound &bound) const;

private:
  MLIRContext *context;
  SmallVector<Interval> ranges;
};

/// The first `count` variables.
Coordinates axisVariables(MLIRContext *context, int64_t count);
/// Puts `values` in the place of the first variables.
Coordinates compose(ArrayRef<Index> map, ArrayRef<Index> values);
Coordinates substitute(ArrayRef<Index> coordinates, Index variable, Index value);
Bounds substitute(Bounds bounds, Index variable, Index value);
Bounds boundsOf(ArrayRef<Index> coordinates, const Extents &shape);

bool dependsOn(Index index, Index variable);
bool dependsOn(ArrayRef<Index> coordinates, Index variable);
std::optional<int64_t> constantOf(Index index);
/// Symbols take their bounds.
int64_t evaluate(Index index, ArrayRef<int64_t> variables);
Index replaceSymbols(Index index, function_ref<Index(Index symbol)> replacement);

} // namespace pumice

#endif // PUMICE_GRAPH_INDICES_INDEX_H
