// What a computation means, as data. Fusion, constant folding and every kernel generator read
// this, and know little else about an op.

#ifndef PUMICE_GRAPH_IR_DEFINITION_H
#define PUMICE_GRAPH_IR_DEFINITION_H

#include "pumice/Graph/Indices/Index.h"

#include "pumice/Graph/IR/GraphEnums.h.inc"

namespace pumice::graph {

/// Reads one element of `source` at each point of the iteration space.
struct Access {
  Value source;
  /// Over the iteration axes.
  Coordinates coordinates;
  /// The value outside the source, if it has one, and the axes on which the coordinates get there.
  TypedAttr fill;
  Shape paddedAxes;

  /// Replaces the coordinate on `axis` by an element of `indices`.
  struct Gather {
    int64_t axis;
    Value indices;
    Coordinates coordinates;
  };
  SmallVector<Gather, 0> gathers;

  /// The conditions under which the source, and not the fill, is read at these coordinates.
  Bounds paddedBounds(ArrayRef<Index> at) const;
};

/// result[i...] = combiner over all k... of body(accesses at (i..., k...))
struct Definition {
  SmallVector<Access, 2> accesses;
  /// A function of two arguments folds any number of accesses from the left.
  Function body = Function::Cast;
  /// The extents of the reduction axes, which follow the result's axes.
  Extents reduction;
  Function combiner = Function::Add;
  /// What an op without accesses gives: one index over its axes, or one for each of its elements.
  Coordinates indices;
};

/// How many arguments the function takes.
int arityOf(Function function);

inline bool isComparison(Function function) {
  return function >= Function::Equal && function <= Function::LessEqual;
}

/// Roots, powers, roundings and the transcendental functions.
inline bool takesOnlyFloats(Function function) {
  return function >= Function::Sqrt && function <= Function::Pow;
}

inline bool isExtreme(Function function) {
  return function == Function::Max || function == Function::Min;
}

/// The value that leaves the other argument of add, mul, max or min as it is.
TypedAttr identityOf(Function combiner, Type type);

/// Rounds or truncates `value` to the type.
TypedAttr scalarAttr(Type type, double value);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_DEFINITION_H
