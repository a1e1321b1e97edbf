// The internal interface of the constant evaluator.

#ifndef PUMICE_LIB_GRAPH_CONSTANTS_EVALUATION_H
#define PUMICE_LIB_GRAPH_CONSTANTS_EVALUATION_H

#include "ScalarFunctions.h"

namespace pumice::graph {

/// The number of points that are evaluated at once. Columns of this length stay in the CPU's cache.
constexpr int64_t kChunk = 2048;

/// A chunk of points in an iteration space, with one column of coordinates for each axis.
struct Points {
  size_t count;
  SmallVector<Integers> axes;
};

// EvaluateConstants.cpp

/// Returns `count` consecutive points of `shape`, starting at row-major position `first`.
Points pointsOf(ArrayRef<int64_t> shape, int64_t first, int64_t count);
/// Applies an index map to each point.
Points mapPoints(ArrayRef<Index> map, const Points &points);
Column valueAt(Value value, const Points &points);
Column accessAt(const Access &access, const Points &points);
/// Returns the raw data of a constant, which must be neither a splat nor boolean.
const char *bytesOf(ConstantOp constant);

// EvaluateQuantization.cpp

/// Returns, as floats, the `length` consecutive elements along `axis` from each start. Positions
/// past the end of the axis repeat its last element.
Floats runsAt(Value value, const Points &starts, int64_t axis, int64_t length);

/// Finds the nearest of 16 ascending levels that are signed bytes. The points midway between two
/// levels are multiples of 1/2, so a table with an entry for each such step has the exact answers.
class NearestLevel {
public:
  explicit NearestLevel(ArrayRef<int64_t> levels);

  uint8_t codeOf(float x) const { return codes[entryOf(x)]; }
  float levelOf(float x) const { return values[entryOf(x)]; }

private:
  static constexpr int kEntries = 512;

  static int entryOf(float x) {
    return static_cast<int>(std::min(float{kEntries - 1}, std::max(0.0F, 2 * x + kEntries / 2.0F)));
  }

  std::array<uint8_t, kEntries> codes;
  std::array<float, kEntries> values;
};

Integers wordsAt(QuantizeOp op, const Points &points);
Column valuesAt(DequantizeOp op, const Points &points);

} // namespace pumice::graph

#endif // PUMICE_LIB_GRAPH_CONSTANTS_EVALUATION_H
