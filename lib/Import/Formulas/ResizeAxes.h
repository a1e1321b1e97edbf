// The geometry of Resize and Upsample: the result's sizes, and where in the input its elements lie.
// It is all in whole numbers, so that no rounding moves an element, and sizes may vary.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_RESIZEAXES_H
#define PUMICE_LIB_IMPORT_FORMULAS_RESIZEAXES_H

#include "../Node.h"

namespace pumice::onnx {

struct Ratio {
  Extent numerator = 1, denominator = 1;
};

/// The result's element i lies at (slope * i + offset) / divisor.
struct Line {
  Extent slope, offset, divisor;

  Index numeratorAt(Index i) const { return i * slope + offset; }
};

struct ResizedAxis {
  int64_t axis;
  Extent input, output;
  /// Of the result to the input. The sizes are rounded, so this need not be their ratio.
  Ratio scale;
  /// Unless a region is cropped.
  Line line;
  /// The places of the axis's start and end in the region to crop.
  int64_t start, end;
};

enum class Rounding { HalfDown, HalfUp, Down, Up };

/// Whether the node resizes only a region of its input.
bool cropsRegion(const Node &n);

/// The axes that the node changes.
SmallVector<ResizedAxis> readResizedAxes(const Node &n);

/// The line that, rounded down, gives the same as this one with the rounding.
Line rounded(const Line &line, Rounding rounding);

/// Whether kernels can evaluate the axis's line, which they do in 32 bits.
bool fitsWord(const ResizedAxis &axis);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_RESIZEAXES_H
