// The Reduce operators, ArgMax and ArgMin. Fusion makes one kernel of each.

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

using Reducer = Tensor (*)(Tensor, ArrayRef<int64_t>);

/// Booleans are reduced as integers, because several threads can then share a row.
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
Tensor l1Norm(Tensor x, ArrayRef<int64_t> axes) { return norm(x, axes, 1); }
Tensor l2Norm(Tensor x, ArrayRef<int64_t> axes) { return norm(x, axes, 2); }
Tensor sumOfSquares(Tensor x, ArrayRef<int64_t> axes) { return sum(x * x, axes); }

Tensor logSum(Tensor x, ArrayRef<int64_t> axes) {
  return x.getBuilder().cast(log(sum(toF32(x), axes)), x.element());
}

Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes) {
  Tensor wide = toF32(x), rowMax = largest(wide, axes);
  rowMax = select(isInfinite(rowMax), 0.0, rowMax);
  return x.getBuilder().cast(log(sum(exp(wide - rowMax), axes)) + rowMax, x.element());
}

Tensor keepOrDrop(const Node &n, Tensor result, ArrayRef<int64_t> axes) {
  return n.flag("keepdims", true) ? result
                                  : n.g.reshape(result, withoutAxes(result.extents(), axes));
}

auto overGivenAxes(Reducer reducer) {
  return [=](const Node &n) {
    Shape axes = normalizeAxes(n.integers("axes", 1).value_or(Shape()), n[0].rank());
    if (axes.empty() && !n.flag("noop_with_empty_axes"))
      axes = axesFrom(0, n[0].rank());
    return keepOrDrop(n, reducer(n[0], axes), axes);
  };
}

auto argExtreme(Function combiner) {
  return [=](const Node &n) {
    int64_t axis = normalizeAxis(n.integer("axis", 0), n[0].rank());
    // The axis may be empty only if the result is empty too.
    n.g.require(max(n[0].extent(axis), isEqual(withoutAxes(n[0].extents(), axis).count(), 0)),
                "the axis to search has no elements");
    n.g.keepFp32();
    Tensor position = positionOfExtreme(combiner, n[0], axis, n.flag("select_last_index"));
    return keepOrDrop(n, n.g.cast(position, n.g.i64), axis);
  };
}

Rules rules() {
  return {
      {"ArgMax", argExtreme(Function::Max)},
      {"ArgMin", argExtreme(Function::Min)},
      {"ReduceL1", overGivenAxes(l1Norm)},
      {"ReduceL2", overGivenAxes(l2Norm)},
      {"ReduceLogSum", overGivenAxes(logSum)},
      {"ReduceLogSumExp", overGivenAxes(logSumExp)},
      {"ReduceMax", overGivenAxes(extreme<Function::Max>)},
      {"ReduceMean", overGivenAxes(mean)},
      {"ReduceMin", overGivenAxes(extreme<Function::Min>)},
      {"ReduceProd", overGivenAxes(productOf)},
      {"ReduceSum", overGivenAxes(sum)},
      {"ReduceSumSquare", overGivenAxes(sumOfSquares)},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
