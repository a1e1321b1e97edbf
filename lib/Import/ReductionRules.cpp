// Reductions, and softmax and its kin. Fusion makes one kernel of each.

#include "Formulas.h"

namespace pumice::onnx {
namespace {

using Reducer = Tensor (*)(Tensor, ArrayRef<int64_t>);

/// Booleans go through integers, whose rows a team of threads can share.
template <Function Combiner>
Tensor extreme(Tensor x, ArrayRef<int64_t> axes) {
  graph::Builder &g = x.getBuilder();
  if (!x.element().isInteger(1))
    return g.reduce(Combiner, x, axes);
  return less(0.0, g.reduce(Combiner, g.cast(x, g.i32), axes));
}

Tensor productOf(Tensor x, ArrayRef<int64_t> axes) {
  return x.getBuilder().reduce(Function::Mul, x, axes);
}
Tensor sumOfSizes(Tensor x, ArrayRef<int64_t> axes) { return sum(abs(x), axes); }
Tensor sumOfSquares(Tensor x, ArrayRef<int64_t> axes) { return sum(x * x, axes); }

Tensor euclideanNorm(Tensor x, ArrayRef<int64_t> axes) {
  if (x.isFloat())
    return inF32(x, [&](Tensor wide) { return sqrt(sumOfSquares(wide, axes)); });
  // A step of Newton's method takes the estimate to the truncated root, or to one above it.
  graph::Builder &g = x.getBuilder();
  g.keepFp32();
  Tensor square = sumOfSquares(g.cast(x, g.i64), axes);
  Tensor root = g.cast(sqrt(toF32(square)), g.i64) + 1.0;
  root = (root + square / root) / 2.0;
  return g.cast(select(less(square, root * root), root - 1.0, root), x.element());
}

Tensor logSum(Tensor x, ArrayRef<int64_t> axes) {
  return x.getBuilder().cast(log(sum(toF32(x), axes)), x.element());
}

Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes) {
  Tensor wide = toF32(x), peak = largest(wide, axes);
  peak = select(isInfinite(peak), 0.0, peak);
  return x.getBuilder().cast(log(sum(exp(wide - peak), axes)) + peak, x.element());
}

Tensor keepOrDrop(const Node &n, Tensor result, ArrayRef<int64_t> axes) {
  return n.integer("keepdims", 1) != 0 ? result
                                       : n.g.reshape(result, withoutAxes(result.extents(), axes));
}

auto overGivenAxes(Reducer reducer) {
  return [=](const Node &n) {
    Shape axes = normalizeAxes(n.integers("axes", 1).value_or(Shape()), n[0].rank());
    if (axes.empty() && n.integer("noop_with_empty_axes", 0) == 0)
      axes = axesFrom(0, n[0].rank());
    return keepOrDrop(n, reducer(n[0], axes), axes);
  };
}

Shape spatialAxes(const Node &n) { return axesFrom(2, n.input(0, 2).rank()); }

auto overSpace(Reducer reducer) {
  return [=](const Node &n) { return reducer(n[0], spatialAxes(n)); };
}

Tensor globalLpPool(const Node &n) {
  auto p = static_cast<double>(n.integer("p", 2));
  if (p < 1)
    refuse("'p' must be at least 1");
  if (p <= 2)
    return (p == 1 ? sumOfSizes : euclideanNorm)(n[0], spatialAxes(n));
  return inF32(n[0], [&](Tensor x) {
    Tensor powers = graph::apply(Function::Pow, {abs(x), p});
    return graph::apply(Function::Pow, {sum(powers, spatialAxes(n)), 1 / p});
  });
}

auto argument(Function combiner) {
  return [=](const Node &n) {
    int64_t axis = normalizeAxis(n.integer("axis", 0), n[0].rank());
    // Only a result without elements needs no candidates.
    n.g.require(max(n[0].extent(axis), isEqual(withoutAxes(n[0].extents(), axis).count(), 0)),
                "the axis to search has no elements");
    n.g.keepFp32();
    Tensor position = positionOf(combiner, n[0], axis, n.integer("select_last_index", 0) != 0);
    return keepOrDrop(n, n.g.cast(position, n.g.i64), axis);
  };
}

/// Before operator set 13, these take in every axis from the given one on.
Shape softmaxAxes(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", n.opset < 13 ? 1 : -1), n[0].rank());
  return axesFrom(axis, n.opset < 13 ? n[0].rank() : axis + 1);
}

Tensor softmax(const Node &n) {
  Shape axes = softmaxAxes(n);
  Tensor weights = exp(n[0] - largest(n[0], axes));
  return weights / sum(weights, axes);
}

Tensor hardmax(const Node &n) {
  Shape axes = softmaxAxes(n);
  Extents extents = n[0].extents(), merged = extents.part(0, axes.front());
  merged.push_back(extents.part(axes.front(), axes.back() + 1).count());
  merged.append(extents.part(axes.back() + 1));
  n.g.keepFp32();
  Tensor x = n.g.reshape(n[0], merged);
  Tensor isFirst = equal(positions(x, axes[0]), positionOf(Function::Max, x, axes[0]));
  return n.g.reshape(n.g.cast(isFirst, x.element()), extents);
}

Rules rules() {
  return {
      {"ArgMax", argument(Function::Max)},
      {"ArgMin", argument(Function::Min)},
      {"GlobalAveragePool", overSpace(mean)},
      {"GlobalLpPool", globalLpPool},
      {"GlobalMaxPool", overSpace(largest)},
      {"Hardmax", hardmax},
      {"LogSoftmax", [](const Node &n) { return logSoftmax(n[0], softmaxAxes(n)); }},
      {"ReduceL1", overGivenAxes(sumOfSizes)},
      {"ReduceL2", overGivenAxes(euclideanNorm)},
      {"ReduceLogSum", overGivenAxes(logSum)},
      {"ReduceLogSumExp", overGivenAxes(logSumExp)},
      {"ReduceMax", overGivenAxes(extreme<Function::Max>)},
      {"ReduceMean", overGivenAxes(mean)},
      {"ReduceMin", overGivenAxes(extreme<Function::Min>)},
      {"ReduceProd", overGivenAxes(productOf)},
      {"ReduceSum", overGivenAxes(sum)},
      {"ReduceSumSquare", overGivenAxes(sumOfSquares)},
      {"Softmax", softmax},
  };
}

const RuleTable table(rules);

} // namespace

Tensor mean(Tensor x, ArrayRef<int64_t> axes) {
  graph::Builder &g = x.getBuilder();
  // The count, like the sum, may be too large for a narrow type.
  Type type = x.element(), wide = x.isFloat() ? g.f32 : type.isInteger(64) ? type : g.i64;
  Extent count = 1;
  for (int64_t axis : axes)
    count = count * x.extent(axis);
  return g.cast(sum(g.cast(x, wide), axes) / g.cast(g.integer(count), wide), type);
}

Tensor logSoftmax(Tensor x, ArrayRef<int64_t> axes) {
  Tensor shifted = x - largest(x, axes);
  return shifted - log(sum(exp(shifted), axes));
}

Tensor positionOf(Function combiner, Tensor x, int64_t axis, bool last) {
  Tensor best = x.getBuilder().reduce(combiner, x, axis);
  // A NaN is never beaten, so every row has a candidate.
  Tensor isBeaten = combiner == Function::Max ? less(x, best) : less(best, x);
  return last ? largest(select(isBeaten, 0.0, positions(x, axis)), axis)
              : smallest(select(isBeaten, double{graph::kMaxElements}, positions(x, axis)), axis);
}

} // namespace pumice::onnx
