// The index library has integer expressions over bounded variables. Views, layouts and tiles are
// all index maps. Composing them and simplifying the result proves that an access is contiguous,
// uniform or in bounds. Simplify.cpp has a worked example.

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

/// A set of variables, each with a range. Indices over these variables may also contain symbols.
class IndexSpace {
public:
  /// Starts with one variable in [0, extent) for each extent.
  explicit IndexSpace(MLIRContext *context, ArrayRef<int64_t> extents = {});

  /// Adds a variable. Simplified sums list older variables first, so add those of outer loops
  /// first: the loop-invariant part of a sum is then a subexpression that can be hoisted.
  Index addVariable(Interval range);
  Index constant(int64_t value) const { return getAffineConstantExpr(value, context); }
  MLIRContext *getContext() const { return context; }

  /// Returns an interval that contains every value of `index`. It need not be tight.
  Interval range(Index index) const;
  Index simplify(Index index) const;
  Coordinates simplify(ArrayRef<Index> coordinates) const;

  /// Returns the row-major position of `coordinates` in `shape`.
  Index linearize(ArrayRef<Index> coordinates, const Extents &shape) const;
  /// Returns the coordinates of a row-major position in `shape`. A position past the end overflows
  /// the outermost axis that is longer than 1.
  Coordinates delinearize(Index position, const Extents &shape) const;
  /// Returns whether the condition provably holds for all values of the variables and symbols.
  bool alwaysHolds(const Bound &bound) const;

private:
  MLIRContext *context;
  SmallVector<Interval> ranges;
};

/// Returns the first `count` variables, d0, d1 and so on.
Coordinates axisVariables(MLIRContext *context, int64_t count);
/// Returns `map` with variable i replaced by values[i].
Coordinates compose(ArrayRef<Index> map, ArrayRef<Index> values);
Coordinates substitute(ArrayRef<Index> coordinates, Index variable, Index value);
Bounds substitute(Bounds bounds, Index variable, Index value);
Bounds boundsOf(ArrayRef<Index> coordinates, const Extents &shape);

bool dependsOn(Index index, Index variable);
bool dependsOn(ArrayRef<Index> coordinates, Index variable);
std::optional<int64_t> constantOf(Index index);
/// Evaluates `index` for the given variables, with each symbol at its upper bound.
int64_t evaluate(Index index, ArrayRef<int64_t> variables);
Index replaceSymbols(Index index, function_ref<Index(Index symbol)> replacement);

} // namespace pumice

#endif // PUMICE_GRAPH_INDICES_INDEX_H
