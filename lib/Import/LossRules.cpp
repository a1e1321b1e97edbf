// The two classification losses.

#include "Formulas.h"

namespace pumice::onnx {
namespace {

/// The node's other inputs are the labels, and perhaps a weight for each class.
Tensor negativeLogLikelihood(const Node &n, Tensor logarithms) {
  Extents extents = withoutAxes(logarithms.extents(), 1);
  Tensor labels = shaped(n[1], extents, "the target");
  Coordinates axes = n.g.axes(labels.rank());
  SmallVector<graph::Position> at(axes.begin(), axes.end());
  at.insert(at.begin() + 1, Value(labels));
  Tensor losses = -toF32(n.g.gather(logarithms, extents, at));

  Tensor weights = n.g.broadcast(n.g.scalar(n.g.f32, 1), extents);
  if (n.hasInput(2)) {
    weights = toF32(n.g.take(shaped(n[2], {logarithms.extent(1)}, "the weight"), labels, 0));
    losses = losses * weights;
  }
  if (n.attribute<IntegerAttr>("ignore_index")) {
    Tensor isIgnored = equal(n.g.cast(labels, n.g.i64), n.g.integer(n.integer("ignore_index")));
    losses = select(isIgnored, 0.0, losses);
    weights = select(isIgnored, 0.0, weights);
  }

  StringRef reduction = n.string("reduction", "mean");
  Shape all = axesFrom(0, labels.rank());
  if (reduction == "mean")
    losses = n.g.reshape(sum(losses, all) / sum(weights, all), {});
  else if (reduction == "sum")
    losses = n.g.reshape(sum(losses, all), {});
  else if (reduction != "none")
    refuse("'reduction' must be 'none', 'sum' or 'mean', not '" + reduction + "'");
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
      {"NegativeLogLikelihoodLoss", likelihoodLoss},
      {"SoftmaxCrossEntropyLoss", crossEntropyLoss},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
