// Trigonometric and hyperbolic functions, their inverses, expm1 and log1p. Vulkan's own versions
// may be off by thousands of ulps, and lose all accuracy near 0.

#include "../Formulas/Elements.h"
#include "../Importer.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"

#include <numbers>

namespace pumice::onnx {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// From this magnitude on, x^2 + 1 and x^2 - 1 round to x^2.
constexpr double kLarge = 1 << 13;

Tensor sine(Tensor x) { return graph::apply(Function::Sin, {x}); }
Tensor cosine(Tensor x) { return graph::apply(Function::Cos, {x}); }
Tensor tangent(Tensor x) { return sine(x) / cosine(x); }

/// Returns an odd function's value at x, given its value at |x|.
Tensor withSignOf(Tensor x, Tensor magnitude) {
  return select(less(x, 0.0), -magnitude, magnitude);
}
Tensor withinOne(Tensor x, Tensor result) { return select(less(1.0, abs(x)), kNaN, result); }

/// Returns atan2(rise, run) in the first quadrant. A series gives the difference from the nearest
/// multiple of 45 degrees.
Tensor angle(Tensor rise, Tensor run) {
  constexpr double kSlope = std::numbers::sqrt2 - 1; // Of 22.5 degrees.
  Tensor isFlat = less(rise, run * kSlope), isSteep = less(run, rise * kSlope);
  Tensor slope = select(isFlat, rise, select(isSteep, -run, rise - run)) /
                 select(isFlat, run, select(isSteep, rise, rise + run));
  Tensor rest = slope * polynomial(slope * slope, {1, -1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9,
                                                   -1.0 / 11, 1.0 / 13, -1.0 / 15});
  return select(isFlat, rest, select(isSteep, rest + pi / 2, rest + pi / 4));
}

Tensor otherLeg(Tensor x) { return sqrt((1.0 - x) * (1.0 + x)); }

Tensor arcSine(Tensor x) { return withinOne(x, withSignOf(x, angle(abs(x), otherLeg(x)))); }

Tensor arcCosine(Tensor x) {
  Tensor acute = angle(otherLeg(x), abs(x));
  return withinOne(x, select(less(x, 0.0), pi - acute, acute));
}

Tensor arcTangent(Tensor x) {
  return withSignOf(x, angle(abs(x), x.getBuilder().scalar(x.element(), 1)));
}

/// Returns exp(|x|) / 2, in a form that overflows only where sinh and cosh do.
Tensor halfExp(Tensor x) { return exp(abs(x) - ln2); }

Tensor hyperbolicSine(Tensor x) {
  Tensor half = halfExp(x);
  return select(less(abs(x), 0.5), x * polynomial(x * x, {1, 1.0 / 6, 1.0 / 120, 1.0 / 5040}),
                withSignOf(x, half - 0.25 / half));
}

Tensor hyperbolicCosine(Tensor x) {
  Tensor half = halfExp(x);
  return half + 0.25 / half;
}

Tensor arcSinh(Tensor x) {
  Tensor size = abs(x), square = x * x;
  Tensor moderate = logOfOnePlus(size + square / (sqrt(square + 1.0) + 1.0));
  return withSignOf(x, select(less(size, kLarge), moderate, log(size) + ln2));
}

Tensor arcCosh(Tensor x) {
  Tensor excess = x - 1.0, moderate = logOfOnePlus(excess + sqrt(excess * (x + 1.0)));
  return select(less(x, 1.0), kNaN, select(less(x, kLarge), moderate, log(x) + ln2));
}

Tensor arcTanh(Tensor x) {
  Tensor size = abs(x), finite = logOfOnePlus(size * 2.0 / (1.0 - size)) * 0.5;
  return withinOne(x, withSignOf(x, select(equal(size, 1.0), kInfinity, finite)));
}

/// Returns log(1 + x) for any x. The series in logOfOnePlus() is accurate for negative x only near
/// 0.
Tensor logOfAnyOnePlus(Tensor x) {
  return select(less(x, -1.0 / 3), log(x + 1.0), logOfOnePlus(x));
}

auto of(Tensor (*formula)(Tensor), double (*exact)(double)) {
  return [=](const Node &n) {
    Tensor folded = foldDoubles(n[0], n[0], [&](double x, double) { return exact(x); });
    return folded ? folded : inF32(n[0], formula);
  };
}

/// Exporters write the phase of a spectrum as Atan(imaginary / real). In a bin that holds only
/// rounding noise, both parts may come out as 0 by chance. Its phase is then 0, as for atan2.
Tensor arcTangentOrPhase(const Node &n) {
  graph::MapOp quotient = graph::mapOf(n[0], Function::Div);
  auto isBin = [&](Value part) {
    return n.getImporter().memory.spectra.contains(graph::resolveSource(part));
  };
  if (!quotient || isDouble(n[0]) || !llvm::all_of(quotient.getInputs(), isBin))
    return of(arcTangent, ::atan)(n);
  auto isZero = [&](unsigned part) { return equal(n.g.wrap(quotient.getOperand(part)), 0.0); };
  return inF32(select(min(isZero(0), isZero(1)), 0.0, n[0]), arcTangent);
}

Rules rules() {
  return {
      {"Acos", of(arcCosine, ::acos)},
      {"Acosh", of(arcCosh, ::acosh)},
      {"Asin", of(arcSine, ::asin)},
      {"Asinh", of(arcSinh, ::asinh)},
      {"Atan", arcTangentOrPhase},
      {"Atanh", of(arcTanh, ::atanh)},
      {"Cos", [](const Node &n) { return cosine(n[0]); }},
      {"Cosh", of(hyperbolicCosine, ::cosh)},
      {"Expm1", of(expMinusOne, ::expm1)},
      {"Log1p", of(logOfAnyOnePlus, ::log1p)},
      {"Sin", [](const Node &n) { return sine(n[0]); }},
      {"Sinh", of(hyperbolicSine, ::sinh)},
      {"Tan", of(tangent, ::tan)},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
