// The geometry of Resize and Upsample: the output's sizes, and the input coordinate of each output
// element. It uses exact integer ratios, so rounding never moves an element, and sizes may be
// dynamic.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_RESIZEAXES_H
#define PUMICE_LIB_IMPORT_FORMULAS_RESIZEAXES_H

#include "../Node.h"

namespace pumice::onnx {

struct Ratio {
  Extent numerator = 1, denominator = 1;
};

/// Maps output element i to the input coordinate (slope * i + offset) / divisor. For example,
/// doubling in half_pixel mode gives (2i - 1) / 4.
struct Line {
  Extent slope, offset, divisor;

  Index numeratorAt(Index i) const { return i * slope + offset; }
};

struct ResizedAxis {
  int64_t axis;
  Extent input, output;
  /// The scale from input to output. Sizes are rounded, so it need not equal output / input.
  Ratio scale;
  /// The coordinate mapping, which is unused if the node crops a region.
  Line line;
  /// The positions of this axis's start and end in the node's `roi` input.
  int64_t start, end;
  /// The scale as a scalar of f32, if it depends on data. `scale` is then output / input.
  Tensor factor;
};

enum class Rounding { HalfDown, HalfUp, Down, Up };

/// Returns whether the node resizes only a region of its input.
bool cropsRegion(const Node &n);

/// Returns the axes that the node changes.
SmallVector<ResizedAxis> readResizedAxes(const Node &n);

/// Returns the input coordinate of each output element as a vector of f32, if that depends on the
/// axis's `factor`. Otherwise returns null, and the line applies.
Tensor coordinatesAtFactor(const Node &n, graph::Builder &g, const ResizedAxis &axis);

/// Returns a line whose floor equals `line` rounded in the given mode.
Line rounded(const Line &line, Rounding rounding);

/// Returns whether kernels can evaluate the axis's line in 32 bits.
bool fitsWord(const ResizedAxis &axis);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_RESIZEAXES_H
