// Estimates how large a model's activations are, from its weights and its norms.
//
// These are not bounds. An estimate that is too high costs some speed, and one that is too low ends
// in a failed run-time check.

#ifndef PUMICE_GRAPH_ANALYSIS_MAGNITUDES_H
#define PUMICE_GRAPH_ANALYSIS_MAGNITUDES_H

#include "pumice/Graph/Analysis/Ranges.h"

namespace pumice::graph {

struct Magnitude {
  /// The expected root mean square. For a model's input it is 1.
  double size = 1;
  /// How many products lie between the tensor and the last norm, or else the model's inputs.
  int products = 0;
  /// Whether it depends on the inputs' elements, and not only on constants and sizes.
  bool isData = true;
  /// Whether it descends from a norm. If not, its true size follows that of the inputs.
  bool isNormalized = false;
  /// Whether it grows with the square of the inputs' size, as the scores of raw queries and keys
  /// do.
  bool isQuadratic = false;
  /// 1 for a sum over rows and what follows from that alone, such as a standard deviation, and -1
  /// for the reciprocal of one. Dividing a tensor by such a statistic normalizes it.
  int statistic = 0;

  /// Whether `size` follows from the weights all the way. Further from a norm, it only says how
  /// much the last product amplifies, since the errors of many estimates would multiply.
  bool isTraced() const;
};

/// The estimates for a function whose computations are in groups.
class Magnitudes {
public:
  explicit Magnitudes(func::FuncOp function);

  /// Returns the estimate for a value in the function, or in one of its groups.
  Magnitude of(Value tensor) const { return known.lookup(tensor); }

private:
  void visit(Operation *op);
  Magnitude estimate(Operation *op);
  Magnitude ofFunction(MapOp map);
  Magnitude ofProduct(Computation product) const;
  /// Combines the estimates of the float operands, and takes the largest of their sizes.
  Magnitude merge(ValueRange operands) const;

  Ranges ranges;
  DenseMap<Value, Magnitude> known;
};

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_MAGNITUDES_H
