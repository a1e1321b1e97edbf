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

/// Caches its answers, so the IR must not change while it is in use.
class Ranges {
public:
  /// Follows operands to a limited depth, and never out of a group. Beyond that, it assumes that a
  /// tensor may hold any value of its type.
  ElementRange of(Value tensor) { return find(tensor, /*depth=*/0); }

private:
  ElementRange find(Value tensor, int depth);
  ElementRange compute(Operation *op, int depth);

  DenseMap<Value, ElementRange> known;
};

/// Whether a value inside a group with layouts can be rounded to f16 without any finite element
/// becoming infinite. That holds after a ReLU6, and for a maximum of tensors that are stored in
/// f16.
bool fitsHalf(Value inside);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_RANGES_H
