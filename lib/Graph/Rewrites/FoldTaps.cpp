// Moves the taps of a convolution with very few output channels into those channels. The last layer
// of a generator or a vocoder would otherwise fill 1 to 4 of a cooperative matrix's 16 columns, and
// load its input once for each tap. For example, with 3 outputs and a row of 9 taps:
//
//   y = conv(x, w[3, C, 9, 9])  ->  p = conv(x, w[27, C, 9, 1])
//                                   y[o, i, j] = sum over t of p[3 * t + o, i, j + t - before]

#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

/// The new convolution has at most this many output channels, and the sum this many terms.
constexpr int64_t kMaxChannels = 48, kMaxTaps = 16;
/// With fewer input channels, the partial sums would be larger than the input.
constexpr int64_t kLeastInputs = 32;
/// Loading this many elements of windows takes as long as the second dispatch.
constexpr int64_t kLeastLoads = 1 << 24;

/// Returns the extents of the window's last axes, as many as can move into the channels.
ArrayRef<int64_t> findFoldedTaps(ConvOp conv) {
  ArrayRef<int64_t> filter = shapeOf(conv.getFilter()), window = filter.drop_front(2);
  size_t kept = window.size();
  for (; kept > 0 && conv.getStrides()[kept - 1] == 1; --kept) {
    int64_t taps = product(window.drop_front(kept - 1));
    if (taps > kMaxTaps || taps * filter[0] > kMaxChannels)
      break;
  }
  return window.drop_front(kept);
}

bool isProfitable(ConvOp conv) {
  ArrayRef<int64_t> filter = shapeOf(conv.getFilter());
  int64_t inputs = shapeOf(conv.getInput())[1];
  return isConstant(conv.getFilter()) && sizeOf(conv) > 0 && filter[0] <= kComponents &&
         filter[1] == inputs && inputs >= kLeastInputs && product(findFoldedTaps(conv)) > 2 &&
         sizeOf(conv) / filter[0] * product(filter.drop_front()) >= kLeastLoads &&
         sizeOf(conv.getInput()) / inputs <= kMaxElements / kMaxChannels;
}

Tensor foldTapsOf(graph::Builder &g, ConvOp conv) {
  Tensor x = g.wrap(conv.getInput());
  ArrayRef<int64_t> filter = shapeOf(conv.getFilter()), folded = findFoldedTaps(conv);
  int64_t outputs = filter[0], rank = x.rank(), firstFolded = rank - std::ssize(folded);
  Window window{Shape(filter.drop_front(2)), Shape(conv.getStrides()), Shape(conv.getDilations()),
                Shape(conv.getBefore()), extentsOf(conv).part(2)};
  Extents extents = extentsOf(conv.getFilter()).with(0, outputs * product(folded));
  Coordinates source = g.axes(rank);
  Index tap = source[0].floorDiv(outputs);
  source[0] = source[0] % outputs;
  for (int64_t axis : llvm::reverse(llvm::seq(firstFolded, rank))) {
    source[axis] = tap % filter[axis];
    tap = tap.floorDiv(filter[axis]);
    extents[axis] = 1;
    window.extents[axis - 2] = 1;
    window.before[axis - 2] = 0;
    window.result[axis - 2] = x.extent(axis);
  }
  // A partial sum may pass the range of f16 where the whole sum does not.
  Tensor partials = g.cast(g.conv(x, g.view(conv.getFilter(), extents, source), window), g.f32);

  Tensor sum;
  for (int64_t number : llvm::seq(product(folded))) {
    Coordinates at = g.axes(rank);
    at[1] = at[1] + number * outputs;
    int64_t rest = number;
    for (int64_t axis : llvm::reverse(llvm::seq(firstFolded, rank))) {
      at[axis] = at[axis] + rest % filter[axis] * conv.getDilations()[axis - 2] -
                 conv.getBefore()[axis - 2];
      rest /= filter[axis];
    }
    Tensor term = g.view(partials, extentsOf(conv), at, scalarAttr(g.f32, 0));
    sum = sum ? sum + term : term;
  }
  return g.cast(sum, x.element());
}

} // namespace

void foldTaps(func::FuncOp function, const CompileOptions &options) {
  if (!preferencesOf(options.target).wantsMatrices)
    return;
  rewriteEach<ConvOp>(function, [&](graph::Builder &g, ConvOp conv) {
    bool isHalf = storageType(elementTypeOf(conv), options.precision).isF16();
    return isHalf && isProfitable(conv) ? foldTapsOf(g, conv) : Tensor();
  });
}

} // namespace pumice
