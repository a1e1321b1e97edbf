// Follows an access through views, to the tensor that really holds or computes its elements.

#ifndef PUMICE_GRAPH_ANALYSIS_RESOLVEACCESS_H
#define PUMICE_GRAPH_ANALYSIS_RESOLVEACCESS_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// For example, reading transpose(pad(x, 1)) at (i, j) resolves to x at (j - 1, i - 1), with one
/// padding whose bounds say when those coordinates are inside x.
struct ResolvedAccess {
  /// The first tensor on the way that is not a view: a group's argument, a dequantization, a gather
  /// or any other computation.
  Value source;
  Coordinates coordinates;

  /// The access gives `fill`, and not the source's element, where one of the bounds fails.
  struct Padding {
    TypedAttr fill;
    Bounds bounds;
  };
  /// From the reader to the source. The first one whose bounds fail decides the value.
  SmallVector<Padding, 1> paddings;

  /// Returns the axis of the source whose coordinate is exactly the variable with this number, if
  /// there is one.
  std::optional<int64_t> axisAlong(int64_t variable) const;
};

/// Resolves an access without gathers, at a point of its iteration space. If `space` is given, it
/// simplifies the coordinates after each view, which keeps those of long chains small.
ResolvedAccess resolveAccess(const Access &access, ArrayRef<Index> point,
                             const IndexSpace *space = nullptr);

/// Resolves the element of `tensor` at the given coordinates.
ResolvedAccess resolveAccess(Value tensor, ArrayRef<Index> coordinates,
                             const IndexSpace *space = nullptr);

/// Resolves all of a tensor, with variable i for its axis i, and simplifies the coordinates.
ResolvedAccess resolveWhole(Value tensor);

/// The same for one of an op's accesses, with a variable for each axis of its iteration space.
ResolvedAccess resolveOperand(Computation op, size_t access);

/// Returns the source alone, which is much cheaper than its coordinates. If the search meets a view
/// that it `stopsAt`, it returns that view's result.
Value resolveSource(Value tensor, function_ref<bool(Operation *)> stopsAt = {});

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_RESOLVEACCESS_H
