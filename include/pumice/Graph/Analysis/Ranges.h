// Interval analysis of tensors' elements. It proves that a run-time check can be left out.

#ifndef PUMICE_GRAPH_ANALYSIS_RANGES_H
#define PUMICE_GRAPH_ANALYSIS_RANGES_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// A closed interval that holds every element of a tensor, apart from NaN, in every run.
struct ElementRange {
  double min, max;

  bool liesWithin(double first, double last) const { return min >= first && max <= last; }
  double peak() const { return std::max(std::abs(min), std::abs(max)); }
};

/// Returns all that an element type can hold.
ElementRange rangeOfType(Type type);

/// Returns the range of a function's results, in arithmetic that neither rounds nor wraps around.
ElementRange rangeOfFunction(Function function, ArrayRef<ElementRange> arguments, bool isFloat);

/// Caches its answers, so the IR must not change while it is in use.
class Ranges {
public:
  virtual ~Ranges() = default;

  /// Follows operands to a limited depth, and never out of a group. Beyond that, it assumes that a
  /// tensor may hold any value of its type.
  ElementRange of(Value tensor) { return find(tensor, /*depth=*/0); }

protected:
  ElementRange find(Value tensor, int depth);
  /// Returns the range of an op's result from those of its operands, whatever its type holds.
  virtual ElementRange compute(Value tensor, int depth);
  /// Returns what becomes of such a range in the type.
  virtual ElementRange fit(ElementRange range, Type type) const;

private:
  DenseMap<Value, ElementRange> known;
};

/// Whether a value inside a group with layouts can be rounded to f16 without any finite element
/// becoming infinite. That holds after a ReLU6, and for a maximum of tensors that are stored in
/// f16.
bool fitsHalf(Value inside);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_RANGES_H
