// Reads the sliding windows of convolution and pooling from a node's attributes.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_WINDOW_H
#define PUMICE_LIB_IMPORT_FORMULAS_WINDOW_H

#include "../Node.h"

namespace pumice::onnx {

/// A window whose padding may be dynamic. Graph ops accept only constant padding, so dynamic
/// padding is left out of `before`, and pad() applies it to the input instead.
struct PaddedWindow : graph::Window {
  Extents padsBefore, padsAfter;

  /// Returns the length of the input that one window covers, including the gaps of dilation.
  int64_t span(int64_t axis) const { return (extents[axis] - 1) * dilations[axis] + 1; }
  Tensor pad(Tensor input, TypedAttr fill) const;
};

enum class AutoPad { None, Valid, SameUpper, SameLower };

AutoPad readAutoPad(const Node &n);

/// Reads only the strides, dilations and explicit pads, without computing the result's extents.
PaddedWindow readWindowAttributes(const Node &n, size_t axes, ArrayRef<int64_t> extents);

/// Reads a window of `extents` that slides over the spatial extents `space`.
PaddedWindow readWindow(const Node &n, const Extents &space, ArrayRef<int64_t> extents);

/// Reads a convolution's window, and checks the filter against the input and the node's groups.
PaddedWindow readFilterWindow(const Node &n, Tensor input, Tensor filter);

/// Builds a convolution with the node's attributes and zero padding.
Tensor convolve(const Node &n, Tensor input, Tensor filter);

/// Adds the node's input at `position`, if it is present, as a per-channel bias.
Tensor withBias(const Node &n, Tensor result, size_t position);

/// Reads the window given by 'kernel_shape', for the node's first input.
PaddedWindow readPoolWindow(const Node &n);

/// Pools `x`, ignoring the padding.
Tensor pool(Function combiner, Tensor x, const PaddedWindow &window);

/// Builds AveragePool with the node's attributes. `x` must have the extents of its first input.
Tensor averagePool(const Node &n, Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_WINDOW_H
