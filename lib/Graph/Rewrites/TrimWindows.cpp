// Removes the taps of a convolution's filter that only ever read zero padding. For example,
// DeepLab's atrous pyramid has this convolution of a 14 x 14 feature map:
//
//   conv(x, w[3 x 3]) dilations [24, 24] before [24, 24]  ->  conv(x, w[1, 1]) before [0, 0]

#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

void trim(graph::Builder &g, ConvOp conv) {
  Shape before(conv.getBefore());
  for (int64_t axis : llvm::seq(std::ssize(before))) {
    // Tap t of output i reads input element i * stride + t * dilation - before.
    int64_t taps = shapeOf(conv.getFilter())[2 + axis], dilation = conv.getDilations()[axis];
    int64_t travel = (shapeOf(conv)[2 + axis] - 1) * conv.getStrides()[axis];
    int64_t reach = before[axis] + shapeOf(conv.getInput())[2 + axis];
    int64_t end = std::min(taps, ceilDiv(reach, dilation));
    // Drop leading taps only as long as the padding stays non-negative.
    int64_t first = std::min(ceilDiv(before[axis] - travel, dilation), before[axis] / dilation);
    first = std::max<int64_t>(first, 0);
    if (first >= end || end - first == taps)
      continue;
    conv.getFilterMutable().assign(g.slice(conv.getFilter(), 2 + axis, first, end - first));
    before[axis] -= first * dilation;
  }
  conv.setBefore(before);
}

} // namespace

void trimWindows(func::FuncOp function, const CompileOptions &) {
  rewriteEach<ConvOp>(function, [](graph::Builder &g, ConvOp conv) {
    // Skip shared filters, since the trimmed copy would be stored in addition to the original.
    if (sizeOf(conv) > 0 && isConstant(conv.getFilter()) && conv.getFilter().hasOneUse())
      trim(g, conv);
    return Value();
  });
}

} // namespace pumice
