// The parts of the host's evaluator of constant expressions.

#ifndef PUMICE_LIB_GRAPH_CONSTANTS_EVALUATION_H
#define PUMICE_LIB_GRAPH_CONSTANTS_EVALUATION_H

#include "Columns.h"

namespace pumice::graph {

/// Columns of this length stay in the processor's cache.
constexpr int64_t kChunk = 2048;

/// Some points of an iteration space.
struct Points {
  size_t count;
  SmallVector<Integers> axes;
};

// EvaluateConstants.cpp

/// The points from row-major position `first` on.
Points pointsOf(ArrayRef<int64_t> shape, int64_t first, int64_t count);
/// Their images under an index map.
Points mapPoints(ArrayRef<Index> map, const Points &points);
Column valueAt(Value value, const Points &points);
Column accessAt(const Access &access, const Points &points);
/// The bytes of a constant that is neither a literal nor of booleans.
const char *bytesOf(ConstantOp constant);

// EvaluateCodes.cpp

/// For each point, the `length` elements from there on along an axis, as floats. The last element
/// stands in for those beyond the end.
Floats runsAt(Value value, const Points &starts, int64_t axis, int64_t length);
Integers wordsAt(QuantizeOp op, const Points &points);
Column valuesAt(DequantizeOp op, const Points &points);

} // namespace pumice::graph

#endif // PUMICE_LIB_GRAPH_CONSTANTS_EVALUATION_H
