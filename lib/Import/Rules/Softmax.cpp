// Softmax, LogSoftmax, Hardmax and the two classification losses. Fusion makes one kernel of a
// softmax.

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// Before operator set 13, these operators cover the given axis and all later ones.
Shape softmaxAxes(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", n.opset < 13 ? 1 : -1), n[0].rank());
  return axesFrom(axis, n.opset < 13 ? n[0].rank() : axis + 1);
}

/// The largest element adds exactly 1 to the sum. The others are summed apart from it, because they
/// would be rounded away where one class is nearly certain, and its result would then be 0.
Tensor logSoftmax(Tensor x, ArrayRef<int64_t> axes) {
  Tensor shifted = x - largest(x, axes);
  if (isDouble(x))
    return shifted - log(sum(exp(shifted), axes));
  Tensor isLargest = equal(shifted, 0.0);
  Tensor ties = sum(x.getBuilder().cast(isLargest, x.element()), axes) - 1.0;
  return shifted - logOfOnePlus(sum(select(isLargest, 0.0, exp(shifted)), axes) + ties);
}

Tensor hardmax(const Node &n) {
  Shape axes = softmaxAxes(n);
  Extents extents = n[0].extents(), within = extents.part(axes.front(), axes.back() + 1);
  Extents merged =
      joined(extents.part(0, axes.front()), within.count(), extents.part(axes.back() + 1));
  n.g.keepFp32();
  Tensor x = n.g.reshape(n[0], merged);
  Tensor isFirst = equal(positionsAlong(x, axes[0]), positionOfExtreme(Function::Max, x, axes[0]));
  return n.g.reshape(n.g.cast(isFirst, x.element()), extents);
}

enum class Total { Mean, Sum, None };

/// The node's other inputs are the labels, and optionally a weight for each class.
Tensor negativeLogLikelihood(const Node &n, Tensor logarithms) {
  Extents extents = withoutAxes(logarithms.extents(), 1);
  Tensor labels = shaped(n[1], extents, "the target");
  Tensor isIgnored;
  if (n.attribute<IntegerAttr>("ignore_index"))
    isIgnored = equal(n.g.cast(labels, n.g.i64), n.g.integer(n.integer("ignore_index")));
  requireWithin(isIgnored ? select(isIgnored, 0.0, labels) : labels, 0, logarithms.extent(1) - 1,
                "a target is not one of the classes");
  Coordinates axes = n.g.axes(labels.rank());
  SmallVector<graph::Position> at(axes.begin(), axes.end());
  at.insert(at.begin() + 1, Value(labels));
  Tensor losses = -toF32(n.g.gather(logarithms, extents, at));

  Tensor weights = filled(n.g, extents, n.g.f32, 1);
  if (n.hasInput(2)) {
    weights = toF32(n.g.take(shaped(n[2], {logarithms.extent(1)}, "the weight"), labels, 0));
    losses = losses * weights;
  }
  if (isIgnored) {
    losses = select(isIgnored, 0.0, losses);
    weights = select(isIgnored, 0.0, weights);
  }

  using enum Total;
  auto total = n.choice<Total>("reduction", {{"mean", Mean}, {"sum", Sum}, {"none", None}});
  Shape all = axesFrom(0, labels.rank());
  if (total == Mean)
    losses = n.g.reshape(sum(losses, all) / sum(weights, all), {});
  else if (total == Sum)
    losses = n.g.reshape(sum(losses, all), {});
  return n.g.cast(losses, n[0].element());
}

Tensor likelihoodLoss(const Node &n) {
  n.g.keepFp32();
  return negativeLogLikelihood(n, floats(n.input(0, 2)));
}

Outputs crossEntropyLoss(const Node &n) {
  Tensor logarithms = logSoftmax(floats(n.input(0, 2)), 1);
  n.g.keepFp32();
  return {negativeLogLikelihood(n, logarithms), logarithms};
}

Rules rules() {
  return {
      {"Hardmax", hardmax},
      {"LogSoftmax", [](const Node &n) { return logSoftmax(n[0], softmaxAxes(n)); }},
      {"NegativeLogLikelihoodLoss", likelihoodLoss},
      {"Softmax", [](const Node &n) { return softmax(n[0], softmaxAxes(n)); }},
      {"SoftmaxCrossEntropyLoss", crossEntropyLoss},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
