// The meaning of a computation, as plain data. Fusion, constant folding and every kernel generator
// work from this, and know little else about an op.
//
// For example, a matmul has the iteration space (m, n, k), the accesses lhs[m, k] and rhs[k, n],
// the body mul, and a reduction over k with the combiner add.

#ifndef PUMICE_GRAPH_IR_DEFINITION_H
#define PUMICE_GRAPH_IR_DEFINITION_H

#include "pumice/Graph/Indices/Index.h"

#include "pumice/Graph/IR/GraphEnums.h.inc"

namespace pumice::graph {

/// Reads one element of `source` at each point of the iteration space.
struct Access {
  Value source;
  /// The element's coordinates, as expressions over the axes of the iteration space.
  Coordinates coordinates;
  /// The padding value, or null, and the axes along which the coordinates can leave the source.
  TypedAttr fill;
  Shape paddedAxes;

  /// Replaces the coordinate on `axis` by an element of `indices`.
  struct Gather {
    int64_t axis;
    Value indices;
    Coordinates coordinates;
  };
  SmallVector<Gather, 0> gathers;

  /// Returns the conditions under which the coordinates `at` read the source and not the padding.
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
  /// The result of an op that has no accesses: one expression over its axes, as for an iota, or one
  /// for each of its elements, as for a shape.
  Coordinates indices;
};

/// The types that a scalar function takes. Only `Any` includes booleans.
enum class OperandKind { Any, Numbers, Floats, Integers };

/// Returns the number of arguments that the function takes.
int arityOf(Function function);
OperandKind operandKindOf(Function function);

inline bool isComparison(Function function) {
  return llvm::is_contained({Function::Equal, Function::Less, Function::LessEqual}, function);
}

/// Returns true for roots, powers, roundings and the transcendental functions.
inline bool takesOnlyFloats(Function function) {
  return operandKindOf(function) == OperandKind::Floats;
}

inline bool isExtreme(Function function) {
  return function == Function::Max || function == Function::Min;
}

/// Returns the identity element of add, mul, max or min.
TypedAttr identityOf(Function combiner, Type type);

/// Rounds or truncates `value` to the type.
TypedAttr scalarAttr(Type type, double value);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_DEFINITION_H
