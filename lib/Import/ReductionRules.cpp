// Reductions, and the normalizations that are written in them. Fusion makes one kernel of each.

#include "Node.h"

namespace pumice::onnx {
namespace {

using Reducer = Tensor (*)(Tensor, ArrayRef<int64_t>);

template <Function Combiner>
Tensor reduce(Tensor x, ArrayRef<int64_t> axes) {
  return x.getBuilder().reduce(Combiner, x, axes);
}

Tensor mean(Tensor x, ArrayRef<int64_t> axes) {
  graph::Builder &g = x.getBuilder();
  // The count, like the sum, may be too large for a narrow type.
  Type type = elementTypeOf(x), wide = Float32Type::get(g.getContext());
  if (!isa<FloatType>(type))
    wide = IntegerType::get(g.getContext(), 64);
  Extent count = 1;
  for (int64_t axis : axes)
    count = count * x.extent(axis);
  return g.cast(reduce<Function::Add>(g.cast(x, wide), axes) / g.cast(g.integer(count), wide),
                type);
}

auto overGivenAxes(Reducer reducer) {
  return [=](const Node &n) {
    Shape axes = normalizeAxes(n.integers("axes", 1).value_or(Shape()), rankOf(n[0]));
    if (axes.empty() && n.integer("noop_with_empty_axes", 0) == 0)
      axes = axesFrom(0, rankOf(n[0]));
    Tensor result = reducer(n[0], axes);
    return n.integer("keepdims", 1) != 0 ? result
                                         : n.g.reshape(result, withoutAxes(result.extents(), axes));
  };
}

auto overSpace(Reducer reducer) {
  return [=](const Node &n) { return reducer(n[0], axesFrom(2, rankOf(n.input(0, 2)))); };
}

/// Before operator set 13, softmax takes in every axis from the given one on.
Shape softmaxAxes(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", n.opset < 13 ? 1 : -1), rankOf(n[0]));
  return axesFrom(axis, n.opset < 13 ? rankOf(n[0]) : axis + 1);
}

Tensor softmax(const Node &n) {
  Shape axes = softmaxAxes(n);
  Tensor weights = exp(n[0] - reduce<Function::Max>(n[0], axes));
  return weights / reduce<Function::Add>(weights, axes);
}

Tensor logSoftmax(const Node &n) {
  Shape axes = softmaxAxes(n);
  Tensor shifted = n[0] - reduce<Function::Max>(n[0], axes);
  return shifted - graph::apply(Function::Log, {reduce<Function::Add>(exp(shifted), axes)});
}

Tensor inF32(Tensor x) { return x.getBuilder().cast(x, Float32Type::get(x.getContext())); }

struct Standardized {
  Tensor value, mean, inverseDeviation;
};

Standardized standardize(const Node &n, ArrayRef<int64_t> axes) {
  Tensor x = inF32(n[0]), centre = mean(x, axes), offset = x - centre;
  Tensor scale = 1.0 / sqrt(mean(offset * offset, axes) + n.real("epsilon", 1e-5));
  return {n.g.cast(offset * scale, elementTypeOf(n[0])), centre, scale};
}

/// Lines a vector up with the channels of the node's first input.
Tensor perChannel(const Node &n, Tensor vector) {
  Extents shape(rankOf(n.input(0, 2)) - 1, 1);
  shape[0] = n[0].extent(1);
  return n.g.cast(n.g.reshape(vector, shape), elementTypeOf(n[0]));
}

Outputs layerNorm(const Node &n) {
  int64_t rank = rankOf(n[0]);
  Standardized x = standardize(n, axesFrom(normalizeAxis(n.integer("axis", -1), rank), rank));
  Tensor scaled = x.value * n[1];
  return {n.hasInput(2) ? scaled + n[2] : scaled, x.mean, x.inverseDeviation};
}

Tensor instanceNorm(const Node &n) {
  Tensor x = standardize(n, axesFrom(2, rankOf(n.input(0, 2)))).value;
  return x * perChannel(n, n[1]) + perChannel(n, n[2]);
}

Tensor batchNorm(const Node &n) {
  if (n.integer("training_mode", 0) != 0 || n.integer("spatial", 1) != 1)
    unsupported("in training mode or without 'spatial'");
  Tensor scale = inF32(n[1]) / sqrt(inF32(n[4]) + n.real("epsilon", 1e-5));
  return n[0] * perChannel(n, scale) + perChannel(n, inF32(n[2]) - inF32(n[3]) * scale);
}

const RuleTable table([]() -> Rules {
  return {
      {"BatchNormalization", batchNorm},
      {"GlobalAveragePool", overSpace(mean)},
      {"GlobalMaxPool", overSpace(reduce<Function::Max>)},
      {"InstanceNormalization", instanceNorm},
      {"LayerNormalization", layerNorm},
      {"LogSoftmax", logSoftmax},
      {"ReduceMax", overGivenAxes(reduce<Function::Max>)},
      {"ReduceMean", overGivenAxes(mean)},
      {"ReduceMin", overGivenAxes(reduce<Function::Min>)},
      {"ReduceProd", overGivenAxes(reduce<Function::Mul>)},
      {"ReduceSum", overGivenAxes(reduce<Function::Add>)},
      {"Softmax", softmax},
  };
});

} // namespace
} // namespace pumice::onnx
