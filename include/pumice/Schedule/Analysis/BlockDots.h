// Recognizes the matmuls whose activations were rounded to bytes: see RoundActivations.h.

#ifndef PUMICE_SCHEDULE_ANALYSIS_BLOCKDOTS_H
#define PUMICE_SCHEDULE_ANALYSIS_BLOCKDOTS_H

#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Returns the length of the blocks along K that integer dot products can sum, or 0 if there are
/// none. Both dequantizations must be in the group, which a target with few bindings may prevent.
inline int64_t dotBlockOf(const Workload &work) {
  if (!work.anchor)
    return 0;
  auto block = work.anchor.getDefiningOp()->getAttrOfType<IntegerAttr>(graph::kBlockDots);
  bool isPacked = block && work.operand(0).getDefiningOp<graph::DequantizeOp>() &&
                  work.operand(1).getDefiningOp<graph::DequantizeOp>();
  return isPacked ? block.getInt() : 0;
}

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_ANALYSIS_BLOCKDOTS_H
