#ifndef PUMICE_LIB_IMPORT_SIZERANGES_H
#define PUMICE_LIB_IMPORT_SIZERANGES_H

#include "pumice/Graph/Analysis/Ranges.h"

namespace pumice::onnx {

/// Finds the bounds that a graph gives a size. Each run checks the size against them, so they need
/// not hold where NaN becomes an integer or an integer wraps around. A type of more than 8 bits
/// counts as no bound.
class SizeRanges : public graph::Ranges {
protected:
  graph::ElementRange compute(Value tensor, int depth) override;
  graph::ElementRange fit(graph::ElementRange range, Type type) const override;

private:
  graph::ElementRange ofMap(graph::MapOp map, int depth);
  graph::ElementRange ofChoice(graph::MapOp select, int depth);
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_SIZERANGES_H
