// Fourier transforms, window functions and the mel scale. Their tensors stay in fp32, because
// spectra exceed the range of fp16.

#include "../Formulas/Axes.h"
#include "../Formulas/Fourier.h"
#include "../Formulas/Positions.h"
#include "../Importer.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"

#include <numbers>

namespace pumice::onnx {
namespace {

/// Limits a transform's length, because the compiler builds tables with a few numbers for each
/// sample.
constexpr int64_t kMaxLength = 1 << 22;

Extent checkLength(const Node &n, const Extent &length) {
  if (length.bound() < 1)
    refuse("the transform's length is " + Twine(length.bound()));
  if (length.bound() > kMaxLength)
    unsupported("of more than " + Twine(kMaxLength) + " samples");
  n.g.require(isLess(0, length), "the transform's length must be positive");
  return max(length, 0);
}

/// Returns the signal in f32. Its last axis holds a real part, and optionally an imaginary one.
Tensor readSignal(const Node &n, Tensor x) {
  n.g.keepFp32();
  if (x.extent(-1) != 1 && x.extent(-1) != 2)
    refuse("the last axis of the signal " + shown(x.extents()) + " must have 1 or 2 elements");
  return n.g.cast(x, n.g.f32);
}

/// Returns the real signal for a one-sided spectrum. Each bin that has a mirror image counts twice.
Tensor fromHalfSpectrum(Tensor x, const Extent &length) {
  graph::Builder &g = x.getBuilder();
  Extent bins = floorDiv(length, 2) + 1;
  x = g.view(x, {x.extent(0), bins, x.extent(2)}, g.axes(3), graph::scalarAttr(g.f32, 0));
  Tensor twice = g.index({bins, 1}, g.axes(1)[0] * 2, g.i32);
  Tensor isAlone = max(equal(twice, 0.0), equal(twice, sizeAs(g, length, g.i32)));
  return sliceAt(fourier(select(isAlone, x, x * 2.0), length, length, /*isInverse=*/true), 2, 0);
}

/// Lets Atan recognize the phases of this result.
Tensor noteSpectrum(const Node &n, Tensor spectrum) {
  n.getImporter().memory.spectra.insert(graph::resolveSource(spectrum));
  return spectrum;
}

Tensor dft(const Node &n) {
  Tensor x = readSignal(n, n.input(0, 2));
  int64_t rank = x.rank(), axis = n.integer("axis", n.opset < 20 ? 1 : -2);
  if (n.hasInput(2))
    axis = fixed(n.sizeInput(2), "an axis");
  axis = normalizeAxis(axis, rank);
  if (axis == rank - 1)
    refuse("its axis is that of the real and imaginary parts");
  bool isInverse = n.flag("inverse"), isHalf = n.flag("onesided");
  Extent natural = isInverse && isHalf ? (x.extent(axis) - 1) * 2 : x.extent(axis);
  Extent length = checkLength(n, n.hasInput(1) ? n.sizeInput(1) : natural);

  x = swapAxes(x, axis, rank - 2);
  Extents batch = x.extents().part(0, rank - 2);
  x = n.g.reshape(x, {batch.count(), x.extent(-2), x.extent(-1)});
  Tensor y = isInverse && isHalf
                 ? fromHalfSpectrum(x, length)
                 : fourier(x, length, isHalf ? floorDiv(length, 2) + 1 : length, isInverse);
  if (isInverse)
    y = y / sizeAs(n.g, length, n.g.f32);
  y = n.g.reshape(n.g.cast(y, n[0].element()), joined(batch, y.extents().part(1)));
  return noteSpectrum(n, swapAxes(y, axis, rank - 2));
}

Tensor stft(const Node &n) {
  // PyTorch leaves out the last axis of a real signal.
  Tensor x =
      n[0].rank() == 2 ? n.g.reshape(n[0], joined(n[0].extents(), {1})) : n.inputOfRank(0, 3);
  x = readSignal(n, x);
  Extent step = n.sizeInput(1), whole = n.hasInput(2) ? n.inputOfRank(2, 1).extent(0) : x.extent(1);
  int64_t length =
      fixed(checkLength(n, n.hasInput(3) ? n.sizeInput(3) : whole), "a frame's length");
  n.g.require(isLess(0, step), "its step must be positive");
  graph::checkExtents({step});
  n.g.require(isLess(length - 1, x.extent(1)), "the signal is shorter than a frame");

  Extent count = floorDiv(x.extent(1) - length, step) + 1;
  Coordinates at = n.g.axes(4);
  Tensor frames =
      n.g.view(x, {x.extent(0), count, length, x.extent(2)}, {at[0], at[1] * step + at[2], at[3]});
  if (n.hasInput(2))
    frames = frames * n.g.cast(n.g.reshape(n.inputOfExtents(2, {length}), {length, 1}), n.g.f32);
  int64_t bins = n.flag("onesided", true) ? length / 2 + 1 : length;
  Tensor y =
      fourier(n.g.reshape(frames, {x.extent(0) * count, length, x.extent(2)}), {length, bins});
  return noteSpectrum(n, n.g.reshape(n.g.cast(y, n[0].element()), {x.extent(0), count, bins, 2}));
}

/// Builds a window that is a sum of cosines. The first coefficient is the constant term.
Tensor cosineWindow(const Node &n, ArrayRef<double> coefficients) {
  graph::Builder &g = n.g;
  g.keepFp32();
  Extent size = n.sizeInput(0), period = size - (n.flag("periodic", true) ? 0 : 1);
  Tensor turns = g.cast(g.iota(size, g.i32), g.f32) / sizeAs(g, max(period, 1), g.f32);
  Tensor window = g.scalar(g.f32, coefficients[0]);
  for (auto [harmonic, coefficient] : llvm::drop_begin(llvm::enumerate(coefficients))) {
    Tensor angle = turns * (2 * std::numbers::pi * static_cast<double>(harmonic));
    window = window + g.map(Function::Cos, angle) * coefficient;
  }
  return g.cast(window, n.type("output_datatype", g.f32));
}

Tensor hammingWindow(const Node &n) {
  if (n.opset < 29)
    return cosineWindow(n, {25.0 / 46, -21.0 / 46});
  return cosineWindow(n, {n.real("alpha", 0.54), -n.real("beta", 0.46)});
}

/// Builds a triangular filter for each band. The corners are evenly spaced in log(700 Hz + f), and
/// rounded down to whole bins.
Tensor melWeightMatrix(const Node &n) {
  constexpr double kKnee = 700;
  graph::Builder &g = n.g;
  g.keepFp32();
  Extent bands = n.sizeInput(0), length = n.sizeInput(1);
  graph::checkExtents({bands, length});
  auto number = [&](size_t position) { return g.cast(n.scalarInput(position), g.f32); };
  Tensor rate = number(2), lowest = number(3), highest = number(4);

  Tensor share = g.cast(g.iota(bands + 2, g.i32), g.f32) / sizeAs(g, bands + 2, g.f32);
  Tensor growth = exp(share * log((highest + kKnee) / (lowest + kKnee))) - 1.0;
  Tensor corners =
      floor((lowest + (lowest + kKnee) * growth) * sizeAs(g, length + 1, g.f32) / rate);
  Extents extents = {floorDiv(length, 2) + 1, bands};
  Coordinates at = g.axes(2);
  auto corner = [&](int64_t which) { return g.view(corners, extents, {at[1] + which}); };
  Tensor bin = g.cast(g.index(extents, at[0], g.i32), g.f32), peak = corner(1);
  Tensor width = select(less(bin, peak), peak - corner(0), corner(2) - peak);
  width = max(width, 1.0);
  return g.cast(max(width - abs(bin - peak), 0.0) / width, n.type("output_datatype", g.f32));
}

Rules rules() {
  return {
      {"BlackmanWindow", [](const Node &n) { return cosineWindow(n, {0.42, -0.5, 0.08}); }},
      {"DFT", dft},
      {"HammingWindow", hammingWindow},
      {"HannWindow", [](const Node &n) { return cosineWindow(n, {0.5, -0.5}); }},
      {"MelWeightMatrix", melWeightMatrix},
      {"STFT", stft},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
