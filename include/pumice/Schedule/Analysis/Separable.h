// A separable convolution is a depthwise convolution and a 1 x 1 convolution in one group. The
// first is the prologue of the second, and its result never leaves the workgroup.

#ifndef PUMICE_SCHEDULE_ANALYSIS_SEPARABLE_H
#define PUMICE_SCHEDULE_ANALYSIS_SEPARABLE_H

#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::schedule {

/// Whether each of the convolution's outputs reads only the input channel of the same number.
inline bool isDepthwise(graph::ConvOp conv) {
  int64_t channels = shapeOf(conv)[1];
  return channels > 1 && shapeOf(conv.getFilter())[1] == 1 &&
         shapeOf(conv.getInput())[1] == channels;
}

/// Returns the depthwise convolution that computes the anchor's input, or null.
inline graph::ConvOp depthwiseOf(const Workload &work) {
  if (work.prologue.size() != 1)
    return {};
  graph::Computation stage = work.prologue.front();
  auto conv = dyn_cast<graph::ConvOp>(*stage);
  return conv && isDepthwise(conv) ? conv : nullptr;
}

/// Whether the threads that have the same rows can take turns at the depthwise convolution. They
/// must be in one workgroup, and have equal shares of the channels. With any other tiles, each
/// thread computes all that it reads.
inline bool sharesDepthwise(TilesAttr tiles, const Workload &work) {
  int64_t columns = tiles.getColumns(), split = tiles.getSplit();
  return depthwiseOf(work) && !tiles.getFlat() && tiles.getUnroll() == kComponents &&
         ceilDiv(work.vec4sAcross(), tiles.getTexels()) % columns == 0 &&
         tiles.getThreads() % (columns * split) == 0 &&
         work.reduction.back() % (kComponents * columns * split) == 0;
}

} // namespace pumice::schedule

#endif // PUMICE_SCHEDULE_ANALYSIS_SEPARABLE_H
