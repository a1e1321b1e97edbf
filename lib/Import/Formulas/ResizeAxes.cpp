#include "ResizeAxes.h"

#include "../DataSizes.h"
#include "Axes.h"
#include "Elements.h"
#include "Positions.h"

namespace pumice::onnx {
namespace {

constexpr StringLiteral kTransform = "coordinate_transformation_mode";
/// An f32 holds every integer up to this value.
constexpr int64_t kLargestScale = 1 << 24;

enum class Transform { HalfPixel, Symmetric, Pytorch, Corners, Asymmetric, Shifted, Crop };

Transform readTransform(const Node &n) {
  using enum Transform;
  if (n.opset < 11)
    return Asymmetric;
  return n.choice<Transform>(kTransform, {{"half_pixel", HalfPixel},
                                          {"half_pixel_symmetric", Symmetric},
                                          {"pytorch_half_pixel", Pytorch},
                                          {"align_corners", Corners},
                                          {"asymmetric", Asymmetric},
                                          {"tf_half_pixel_for_nn", Shifted},
                                          {"tf_crop_and_resize", Crop}});
}

/// Returns the first convergent of the scale's continued fraction that rounds to the same f32, such
/// as 3/5 for 0.6.
Ratio toRatio(double scale) {
  if (std::isnan(scale) || scale < 1.0 / kLargestScale || scale > kLargestScale)
    refuse("a scale is " + std::to_string(scale) + ", which is out of range");
  int64_t p = 1, q = 0, earlierP = 0, earlierQ = 1;
  for (double rest = scale;; rest = 1 / (rest - std::floor(rest))) {
    auto whole = static_cast<int64_t>(rest);
    earlierP = std::exchange(p, whole * p + earlierP);
    earlierQ = std::exchange(q, whole * q + earlierQ);
    double ratio = static_cast<double>(p) / static_cast<double>(q);
    if (static_cast<float>(ratio) == static_cast<float>(scale))
      return {p, q};
  }
}

/// Returns a / b, in lowest terms if the ratio is the same in every run.
Ratio ratioOf(const Extent &a, const Extent &b) {
  int64_t common = std::max<int64_t>(std::gcd(a.bound(), b.bound()), 1);
  int64_t p = a.bound() / common, q = b.bound() / common;
  return a * q == b * p ? Ratio{max(Extent(p), 1), max(Extent(q), 1)} : Ratio{max(a, 1), max(b, 1)};
}

void applyScales(MutableArrayRef<ResizedAxis> axes, ArrayRef<double> scales) {
  for (auto [axis, scale] : llvm::zip_equal(axes, scales)) {
    axis.scale = toRatio(scale);
    axis.output = floorDiv(axis.input * axis.scale.numerator, axis.scale.denominator);
    // Exporters compute the size as this f32 product, so match their rounding.
    if (axis.input.isFixed() && std::max(axis.input.bound(), axis.output.bound()) < kLargestScale)
      axis.output =
          static_cast<int64_t>(static_cast<float>(axis.input.bound()) * static_cast<float>(scale));
  }
}

/// Whether the axis is taken to keep its size, although `size` depends on data. One bound for all
/// sizes is meant for the height and the width, and would be far too large for the first two axes.
bool keepsSize(const Node &n, const ResizedAxis &axis, Tensor size) {
  return n[0].rank() >= 4 && axis.axis < 2 && !n.ownMaxSize() && !DataSizes(n).hasBound(size);
}

void requireUnchanged(Tensor holds) {
  holds.getBuilder().requireAll(holds, "it would resize the batch or the channels\n  to allow "
                                       "that, give this node a bound of its own in max_sizes=");
}

Extents readSizes(const Node &n, ArrayRef<ResizedAxis> axes) {
  if (isKnownInput(n, 3))
    return listOf(axes.size(), n.sizes("sizes", 3), "sizes");
  DataSizes data(n);
  SmallVector<Tensor> sizes = listOf(axes.size(), data.integersOf(3), "sizes");
  for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
    if (keepsSize(n, axis, size)) {
      requireUnchanged(equal(size, n.g.integer(axis.input)));
      size = n.g.integer(axis.input);
    }
  }
  return data.readSizes(sizes);
}

/// Applies scales that only a run knows. An output's size is the f32 product, rounded down.
void applyFactors(const Node &n, MutableArrayRef<ResizedAxis> axes, Tensor factors) {
  graph::Builder &g = n.g;
  DataSizes data(n);
  SmallVector<Tensor> scalars = listOf(axes.size(), data.scalarsOf(floats(factors)), "scales");
  SmallVector<Tensor> sizes;
  for (auto [axis, factor] : llvm::zip_equal(axes, scalars)) {
    Tensor size = g.cast(sizeAs(g, axis.input, g.f32) * toF32(factor), g.i64);
    if (auto literal = dyn_cast_if_present<FloatAttr>(graph::literalOf(factor))) {
      applyScales(axis, literal.getValueAsDouble());
    } else if (keepsSize(n, axis, size)) {
      requireUnchanged(equal(factor, 1.0));
      applyScales(axis, 1.0);
    } else {
      axis.factor = toF32(factor);
      g.requireAll(less(0.0, axis.factor), "a scale must be positive");
    }
    sizes.push_back(axis.factor ? size : g.integer(axis.output));
  }
  for (auto [axis, size] : llvm::zip_equal(axes, data.readSizes(sizes))) {
    axis.output = size;
    if (axis.factor)
      axis.scale = {max(size, 1), max(axis.input, 1)};
  }
}

/// Gives all axes the smallest of their scales, or with `largest` the largest.
void keepAspectRatio(MutableArrayRef<ResizedAxis> axes, bool largest) {
  const SmallVector<ResizedAxis> asked(axes.begin(), axes.end());
  for (ResizedAxis &axis : axes)
    for (const ResizedAxis &other : asked) {
      if (other.axis == axis.axis)
        continue;
      auto [p, q] = other.scale;
      Extent size = floorDiv(axis.input * p * 2 + q, q * 2);
      axis.output = largest ? max(axis.output, size) : min(axis.output, size);
      auto &[ownP, ownQ] = axis.scale;
      Extent takes = largest ? isLess(ownP * q, p * ownQ) : isLess(p * ownQ, ownP * q);
      ownP = max(ownP + (p - ownP) * takes, 1);
      ownQ = max(ownQ + (q - ownQ) * takes, 1);
    }
}

void applySizes(const Node &n, MutableArrayRef<ResizedAxis> axes, const Extents &sizes) {
  for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
    graph::checkExtents({size});
    n.g.require(max(isLess(0, axis.input), isEqual(size, 0)),
                "axis " + Twine(axis.axis) + " has no elements to resize");
    axis.output = size;
    axis.scale = ratioOf(size, axis.input);
  }
  auto largest = n.choice<std::optional<bool>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", false}, {"not_smaller", true}});
  if (largest)
    keepAspectRatio(axes, *largest);
}

Line lineOf(const ResizedAxis &axis, Transform transform) {
  auto [p, q] = axis.scale;
  switch (transform) {
  case Transform::HalfPixel:
    return {q * 2, q - p, p * 2};
  case Transform::Symmetric:
    return {q * 2, q - p + axis.input * p - axis.output * q, p * 2};
  case Transform::Pytorch:
    return {q * 2, (q - p) * isLess(1, axis.output), p * 2};
  case Transform::Corners:
    return {axis.input - 1, 0, max(axis.output - 1, 1)};
  case Transform::Shifted:
    return {q * 2, q, p * 2};
  default:
    return {q, 0, p};
  }
}

bool isUnchanged(const Node &n, const ResizedAxis &axis) {
  if (axis.input != axis.output || axis.factor)
    return false;
  if (!cropsRegion(n))
    return axis.scale.numerator == axis.scale.denominator;
  if (axis.input == 1)
    return true;
  return n.isConstant(1) && n.realInput(1)[axis.start] == 0 && n.realInput(1)[axis.end] == 1;
}

} // namespace

bool cropsRegion(const Node &n) { return readTransform(n) == Transform::Crop; }

SmallVector<ResizedAxis> readResizedAxes(const Node &n) {
  Tensor x = n[0];
  Shape listed = normalizeAxes(n.integers("axes").value_or(axesFrom(0, x.rank())), x.rank());
  int64_t count = std::ssize(listed);
  SmallVector<ResizedAxis> axes;
  for (int64_t i : llvm::seq(count))
    axes.push_back({.axis = listed[i], .input = x.extent(listed[i]), .start = i, .end = count + i});

  auto isGiven = [&](size_t position) {
    return n.hasInput(position) && n[position].extents().count() != 0;
  };
  size_t place = n.opset < 11 ? 1 : 2;
  if ((isGiven(place) || !n.reals("scales").empty()) == isGiven(3))
    refuse("it needs either scales or sizes");
  if (isGiven(3))
    applySizes(n, axes, readSizes(n, axes));
  else if (isGiven(place) && !n.isConstant(place))
    applyFactors(n, axes, n[place]);
  else
    applyScales(axes,
                listOf(count, isGiven(place) ? n.realInput(place) : n.reals("scales"), "scales"));

  if (cropsRegion(n))
    n.inputOfExtents(1, {2 * count});
  llvm::erase_if(axes, [&](const ResizedAxis &axis) { return isUnchanged(n, axis); });
  for (ResizedAxis &axis : axes) {
    graph::checkExtents({axis.output});
    axis.line = lineOf(axis, readTransform(n));
  }
  return axes;
}

Tensor coordinatesAtFactor(const Node &n, graph::Builder &g, const ResizedAxis &axis) {
  using enum Transform;
  Transform transform = readTransform(n);
  if (!axis.factor || transform == Corners || transform == Crop)
    return {};
  Tensor factor = g.wrap(axis.factor), i = g.cast(g.iota(axis.output, g.i32), g.f32);
  if (transform == Asymmetric)
    return i / factor;
  Tensor centre = (i + 0.5) / factor;
  if (transform == Shifted)
    return centre;
  Tensor input = sizeAs(g, axis.input, g.f32), output = sizeAs(g, axis.output, g.f32);
  if (transform == Symmetric)
    return input * 0.5 * (1.0 - output / (input * factor)) + centre - 0.5;
  return transform == Pytorch ? select(less(1.0, output), centre - 0.5, 0.0) : centre - 0.5;
}

Line rounded(const Line &line, Rounding rounding) {
  auto [slope, offset, divisor] = line;
  if (rounding == Rounding::Down)
    return line;
  if (rounding == Rounding::Up)
    return {slope, offset + divisor - 1, divisor};
  return {slope * 2, offset * 2 + divisor - (rounding == Rounding::HalfDown ? 1 : 0), divisor * 2};
}

bool fitsWord(const ResizedAxis &axis) {
  auto size = [](const Extent &extent) {
    return static_cast<double>(std::max(extent.range().max, -extent.range().min));
  };
  auto [slope, offset, divisor] = axis.line;
  // Leave a margin, because a tile may reach past the last element, and a floor division adds its
  // divisor to the dividend.
  return 2 * (size(slope) * size(axis.output) + size(offset) + size(divisor)) < graph::kMaxElements;
}

} // namespace pumice::onnx
