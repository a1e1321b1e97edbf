// Samples a tensor at fractional coordinates.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_INTERPOLATION_H
#define PUMICE_LIB_IMPORT_FORMULAS_INTERPOLATION_H

#include "../Checks.h"

namespace pumice::onnx {

/// Each value is the number of elements that the filter reads along an axis.
enum class Filter { Nearest = 1, Linear = 2, Cubic = 4 };

/// How to sample outside a tensor. reflectInto() describes the two kinds of reflection.
enum class Border { Zeros, Edge, ReflectAtCentres, ReflectAtEdges };

/// The cubic filter's usual slope at a distance of 1.
constexpr double kCubicSlope = -0.75;

/// Returns the weight that a linear or cubic filter gives to an element at `distance`.
Tensor filterWeight(Filter filter, Tensor distance, double cubicSlope);

/// The input elements that contribute to each sample, listed along the last axis.
struct Taps {
  /// The row-major positions within an image.
  Tensor positions;
  Tensor weights;
};

/// Returns the taps for samples at `coordinates`, which has one tensor for each axis of `space`.
/// Those tensors must broadcast to each other.
Taps tapsAround(ArrayRef<Tensor> coordinates, const Extents &space, Filter filter, Border border);

/// Gathers from images [batch, channel, space...] at positions [sample, channel or 1, any...].
/// `batch` selects each sample's image.
Tensor readImages(Tensor images, const graph::Position &batch, Tensor positions);

/// Gathers the taps from the images in f32, and multiplies them by their weights.
Tensor weighTaps(Tensor images, const graph::Position &batch, const Taps &taps);

/// Returns a copy of the builder that keeps fp32. Rules use it for coordinates, for which fp16 is
/// too coarse, and use the original for the images.
inline graph::Builder inFp32(graph::Builder g) {
  g.keepFp32();
  return g;
}

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_INTERPOLATION_H
