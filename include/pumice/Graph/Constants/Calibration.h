// Reads all of a weight, on every core, to find how to quantize it.

#ifndef PUMICE_GRAPH_CONSTANTS_CALIBRATION_H
#define PUMICE_GRAPH_CONSTANTS_CALIBRATION_H

#include "pumice/Graph/IR/Graph.h"
#include "pumice/Options.h"

namespace pumice::graph {

/// The operands of graph.quantize. Both are null for a weight with an element that is not finite.
struct Calibration {
  ElementsAttr scales, zeros;
};

/// For groups along an axis of a constant expression.
Calibration calibrate(Value weight, int64_t axis, const Quantization &options);

/// Of two constant matrices of one shape.
bool haveEqualElements(Value a, Value b);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_CONSTANTS_CALIBRATION_H
