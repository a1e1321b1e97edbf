// The sliding windows of convolution and pooling, as a node's attributes give them.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_WINDOW_H
#define PUMICE_LIB_IMPORT_FORMULAS_WINDOW_H

#include "../Node.h"

namespace pumice::onnx {

/// The ops take only numbers for their padding. What varies is left out of `before`, and `pad` adds
/// it to their input.
struct PaddedWindow : graph::Window {
  Extents padsBefore, padsAfter;

  /// From the first element of a window to its last, both included.
  int64_t span(int64_t axis) const { return (extents[axis] - 1) * dilations[axis] + 1; }
  Tensor pad(Tensor input, TypedAttr fill) const;
};

enum class AutoPad { None, Valid, SameUpper, SameLower };

AutoPad readAutoPad(const Node &n);

/// Only the strides, the dilations and the pads, as they are written.
PaddedWindow readWindowAttributes(const Node &n, size_t axes, ArrayRef<int64_t> extents);

/// A window that slides over a space.
PaddedWindow readWindow(const Node &n, const Extents &space, ArrayRef<int64_t> extents);

/// The window of a convolution's filter, which must suit the input and the node's groups.
PaddedWindow readFilterWindow(const Node &n, Tensor input, Tensor filter);

/// A convolution with the node's attributes. It pads with zeros.
Tensor convolve(const Node &n, Tensor input, Tensor filter);

/// Adds the input at a position, if it is given, to the channels.
Tensor withBias(const Node &n, Tensor result, size_t position);

/// The window of 'kernel_shape', over the node's first input.
PaddedWindow readPoolWindow(const Node &n);

/// The padding takes no part.
Tensor pool(Function combiner, Tensor x, const PaddedWindow &window);

/// AveragePool with the node's attributes, of a tensor with the extents of its first input.
Tensor averagePool(const Node &n, Tensor x);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_WINDOW_H
