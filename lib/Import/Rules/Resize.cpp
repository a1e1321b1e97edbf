// Resize and Upsample. The common modes need no lookup table, and so no extra binding: nearest is a
// view, and linear blends views in one kernel. The other modes take one pass for each axis, with
// tables of taps.

#include "../Formulas/Elements.h"
#include "../Formulas/Interpolation.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Reductions.h"
#include "../Formulas/ResizeAxes.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// Blending n axes takes 2^n views, and more than this would make the kernel too large.
constexpr size_t kMaxBlendedAxes = 3;

Extents resultExtents(Tensor x, ArrayRef<ResizedAxis> axes) {
  Extents extents = x.extents();
  for (const ResizedAxis &axis : axes)
    extents[axis.axis] = axis.output;
  return extents;
}

/// Returns floor(coordinate of output i) + step, clamped to the input. `step` is 0 or 1.
Index elementAt(const ResizedAxis &axis, Index i, int64_t step) {
  Index position = floorDiv(axis.line.numeratorAt(i), axis.line.divisor) + step;
  // The position is at most one element outside the input, and there this quotient is -1 or 1.
  return position - floorDiv(position, max(axis.input, 1));
}

/// Interpolates linearly along `axes`, and reads the other axes at the coordinates `at`.
Tensor blend(Tensor x, const Extents &extents, ArrayRef<ResizedAxis> axes, Coordinates at) {
  graph::Builder &g = x.getBuilder();
  if (axes.empty())
    return g.cast(g.view(x, extents, at), g.f32);
  const ResizedAxis &axis = axes.front();
  Index i = at[axis.axis];
  auto side = [&](int64_t step) {
    at[axis.axis] = elementAt(axis, i, step);
    return blend(x, extents, axes.drop_front(), at);
  };
  Tensor first = side(0), second = side(1);
  Tensor rest = g.index(extents, axis.line.numeratorAt(i) % axis.line.divisor, g.i32);
  Tensor share = g.cast(rest, g.f32) / sizeAs(g, axis.line.divisor, g.f32);
  return first * (1.0 - share) + second * share;
}

/// The input coordinates of the outputs along one axis, as vectors of integer and fractional parts.
struct SamplePositions {
  Tensor whole, fraction;
  /// Whether each coordinate is inside the input, or null if all are.
  Tensor isInside;
};

SamplePositions positionsOnLine(graph::Builder &g, const ResizedAxis &axis) {
  auto [slope, offset, divisor] = axis.line;
  Type type = fitsWord(axis) ? g.i32 : g.i64;
  // Adding the divisor keeps the numerator positive, so that the truncating division rounds down.
  Tensor numerator =
      g.iota(axis.output, type) * sizeAs(g, slope, type) + sizeAs(g, offset + divisor, type);
  Tensor whole = numerator / sizeAs(g, divisor, type);
  Tensor rest = numerator - whole * sizeAs(g, divisor, type);
  return {g.cast(whole, g.i32) - 1.0, g.cast(rest, g.f32) / sizeAs(g, divisor, g.f32)};
}

SamplePositions positionsInRegion(graph::Builder &g, const ResizedAxis &axis, Tensor region) {
  Tensor start = g.cast(g.slice(region, 0, axis.start, 1), g.f32);
  Tensor end = g.cast(g.slice(region, 0, axis.end, 1), g.f32);
  // A single output samples the middle of the region.
  Extent isSingle = isEqual(axis.output, 1);
  Tensor step = g.cast(g.index({axis.output}, g.axes(1)[0] + isSingle, g.i32), g.f32);
  Tensor steps = sizeAs(g, axis.output - 1 + isSingle * 2, g.f32);
  // Use `end` itself for the last output, so that rounding cannot push it outside the input.
  Tensor unit = select(equal(step, steps), end, start + (end - start) * step / steps);
  Tensor x = unit * sizeAs(g, axis.input - 1, g.f32), near = clampInto(x, axis.input);
  return {g.cast(floor(near), g.i32), near - floor(near), liesWithin(x, axis.input)};
}

Tensor nearestOf(const SamplePositions &samples, Rounding rounding) {
  graph::Builder &g = samples.whole.getBuilder();
  if (rounding == Rounding::Down)
    return samples.whole;
  Tensor goesUp = rounding == Rounding::HalfUp
                      ? lessEqual(0.5, samples.fraction)
                      : less(rounding == Rounding::Up ? 0.0 : 0.5, samples.fraction);
  return samples.whole + g.cast(goesUp, g.i32);
}

Tensor filterAxis(const Node &n, Tensor x, const ResizedAxis &axis, const SamplePositions &samples,
                  Filter filter) {
  graph::Builder &g = samples.whole.getBuilder();
  // With antialiasing, the filter widens by the factor by which the axis shrinks.
  bool widens = n.flag("antialias"), excludes = n.flag("exclude_outside");
  auto [p, q] = widens ? axis.scale : Ratio();
  Extent reach = ceilDiv(max(p, q) * (static_cast<int64_t>(filter) / 2), p);

  // The tables broadcast to the result, with the taps along an extra last axis.
  Extents column(x.rank() + 1 - axis.axis, 1);
  column[0] = axis.output;
  Tensor step = g.index({reach * 2}, g.axes(1)[0] + 1 - reach, g.i32);
  Tensor positions = g.reshape(samples.whole, column) + step;
  Tensor distance = g.cast(step, g.f32) - g.reshape(samples.fraction, column);
  if (widens && axis.factor)
    distance = distance * min(g.wrap(axis.factor), 1.0);
  else if (widens)
    distance = distance * (sizeAs(g, p, g.f32) / sizeAs(g, max(p, q), g.f32));
  Tensor weights = filterWeight(filter, distance, n.real("cubic_coeff_a", kCubicSlope));
  if (excludes)
    weights = select(liesWithin(positions, axis.input), weights, 0.0);
  if (widens || excludes)
    weights = weights / g.reduce(Function::Add, weights, {weights.rank() - 1});

  Tensor taps = gatherAlong(x, joined(resultExtents(x, axis), {reach * 2}), axis.axis,
                            clampInto(positions, axis.input));
  Tensor terms = n.g.cast(taps, g.f32) * n.g.wrap(weights);
  // A widened filter has taps of zero weight, through which a NaN must not spread.
  if (widens)
    terms = select(equal(n.g.broadcast(weights, terms.extents()), 0.0), 0.0, terms);
  return reduceLast(Function::Add, terms);
}

Rounding readRounding(const Node &n, const ResizedAxis &axis) {
  using enum Rounding;
  // Earlier operator sets leave the rounding unspecified, so follow ONNX Runtime.
  if (n.opset < 11)
    return axis.scale.numerator.bound() < axis.scale.denominator.bound() ? Up : Down;
  return n.choice<Rounding>("nearest_mode", {{"round_prefer_floor", HalfDown},
                                             {"round_prefer_ceil", HalfUp},
                                             {"floor", Down},
                                             {"ceil", Up}});
}

/// Converts the result to `type`, rounding and saturating integers.
Tensor fromFloat(Tensor y, Type type) {
  return isa<FloatType>(type) ? y.getBuilder().cast(y, type) : saturate(round(y), type);
}

Tensor resizeWithTables(const Node &n, ArrayRef<ResizedAxis> axes, Filter filter) {
  graph::Builder g = inFp32(n.g);
  Tensor y = n[0], isInside = g.scalar(g.i1, 1);
  bool crops = cropsRegion(n);
  SmallVector<std::pair<int64_t, Tensor>> nearest;
  for (const ResizedAxis &axis : axes) {
    Tensor real = coordinatesAtFactor(n, g, axis);
    SamplePositions samples = crops  ? positionsInRegion(g, axis, n[1])
                              : real ? SamplePositions{toI32(floor(real)), real - floor(real)}
                                     : positionsOnLine(g, axis);
    if (crops)
      isInside = min(isInside, alongAxis(samples.isInside, axis.axis, y.rank()));
    if (filter != Filter::Nearest) {
      y = filterAxis(n, y, axis, samples, filter);
      continue;
    }
    Tensor position = nearestOf(samples, crops || real ? readRounding(n, axis) : Rounding::Down);
    if (real && n.opset < 11)
      position =
          select(less(g.wrap(axis.factor), 1.0), nearestOf(samples, Rounding::Up), samples.whole);
    nearest.emplace_back(axis.axis, clampInto(position, axis.input));
  }
  y = filter == Filter::Nearest ? takeAlongAxes(y, nearest) : fromFloat(y, n[0].element());
  return crops ? select(isInside, y, n.real("extrapolation_value", 0)) : y;
}

Tensor resize(const Node &n) {
  Tensor x = n[0];
  auto filter = n.choice<Filter>(
      "mode", {{"nearest", Filter::Nearest}, {"linear", Filter::Linear}, {"cubic", Filter::Cubic}});
  SmallVector<ResizedAxis> axes = readResizedAxes(n);
  if (axes.empty())
    return x;
  if (filter == Filter::Nearest) {
    for (ResizedAxis &axis : axes)
      axis.line = rounded(axis.line, readRounding(n, axis));
  } else if (!x.isFloat()) {
    if (!llvm::is_contained({8U, 16U}, x.element().getIntOrFloatBitWidth()))
      unsupported("that interpolates booleans, or integers of more than 16 bits");
    n.g.keepFp32();
  }

  auto isPlain = [&](const ResizedAxis &axis) {
    bool mayShrink = isLess(axis.scale.numerator, axis.scale.denominator) != 0;
    return !axis.factor && fitsWord(axis) &&
           (filter == Filter::Nearest || !mayShrink || !n.flag("antialias"));
  };
  if (filter == Filter::Cubic || cropsRegion(n) || !llvm::all_of(axes, isPlain) ||
      (filter == Filter::Linear && axes.size() > kMaxBlendedAxes))
    return resizeWithTables(n, axes, filter);

  Coordinates at = n.g.axes(x.rank());
  if (filter == Filter::Linear)
    return fromFloat(blend(x, resultExtents(x, axes), axes, at), x.element());
  for (const ResizedAxis &axis : axes)
    at[axis.axis] = elementAt(axis, at[axis.axis], 0);
  return n.g.view(x, resultExtents(x, axes), at);
}

Rules rules() { return {{"Resize", resize}, {"Upsample", resize}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
