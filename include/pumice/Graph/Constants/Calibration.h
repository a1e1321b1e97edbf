// Chooses a weight's quantization parameters by scanning all its elements in parallel.

#ifndef PUMICE_GRAPH_CONSTANTS_CALIBRATION_H
#define PUMICE_GRAPH_CONSTANTS_CALIBRATION_H

#include "pumice/Graph/IR/Graph.h"
#include "pumice/Options.h"

namespace pumice::graph {

/// The scales and zero points for graph.quantize. Both are null if the weight has an element that
/// is not finite.
struct Calibration {
  ElementsAttr scales, zeros;
};

/// Returns the levels that the options ask for, or none if they are evenly spaced.
Shape levelsFor(const Quantization &options);

/// Calibrates a constant expression for groups along `axis`.
Calibration calibrate(Value weight, int64_t axis, const Quantization &options);

/// Returns whether two constant matrices of the same shape are equal.
bool haveEqualElements(Value a, Value b);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_CONSTANTS_CALIBRATION_H
