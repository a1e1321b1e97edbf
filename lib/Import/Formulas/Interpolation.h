// Reads a tensor between its elements.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_INTERPOLATION_H
#define PUMICE_LIB_IMPORT_FORMULAS_INTERPOLATION_H

#include "../Checks.h"

namespace pumice::onnx {

/// The value is how many elements a filter reads along an axis.
enum class Filter { Nearest = 1, Linear = 2, Cubic = 4 };

/// What lies outside a tensor. Both reflections are those of `reflectInto`.
enum class Border { Zeros, Edge, ReflectAtCentres, ReflectAtEdges };

/// The cubic filter's usual slope at a distance of 1.
constexpr double kCubicSlope = -0.75;

/// The weight that a linear or cubic filter gives to an element at some distance.
Tensor filterWeight(Filter filter, Tensor distance, double cubicSlope);

/// The elements that some samples are made of, along a last axis.
struct Taps {
  /// Row-major within an image.
  Tensor positions;
  Tensor weights;
};

/// There is a tensor of coordinates for each axis of the space. They broadcast to each other.
Taps tapsAround(ArrayRef<Tensor> coordinates, const Extents &space, Filter filter, Border border);

/// Reads images [batch, channel, space...] at positions [sample, channel or 1, any...]. `batch`
/// gives each sample's image.
Tensor readImages(Tensor images, const graph::Position &batch, Tensor positions);

/// Reads likewise, in f32, and applies the weights.
Tensor weighTaps(Tensor images, const graph::Position &batch, const Taps &taps);

/// A builder for coordinates, which fp16 is too coarse for, beside one for the images.
inline graph::Builder inFp32(graph::Builder g) {
  g.keepFp32();
  return g;
}

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_INTERPOLATION_H
