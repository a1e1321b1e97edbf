#include "Node.h"

#include <numbers>

namespace pumice::onnx {
namespace {

using graph::apply;

/// Larger whole exponents go through exp and log.
constexpr int64_t kMaxMultipliedPower = 64;

auto direct(Function function) {
  return [=](const Node &n) { return n.g.map(function, n.inputs()); };
}

auto swapped(Function function) {
  return [=](const Node &n) { return n.g.map(function, {n[1], n[0]}); };
}

Tensor fold(Function function, const Node &n) {
  Tensor result = n[0];
  for (size_t position : llvm::seq<size_t>(1, n.inputCount()))
    result = n.g.map(function, {result, n[position]});
  return result;
}

auto folded(Function function) {
  return [=](const Node &n) { return fold(function, n); };
}

Tensor sigmoid(Tensor x) { return 1.0 / (exp(-x) + 1.0); }
Tensor hardSigmoid(Tensor x, double slope, double offset) {
  return min(max(x * slope + offset, 0.0), 1.0);
}
Tensor leak(Tensor x, graph::Operand slope) { return select(less(x, 0.0), x * slope, x); }

Tensor wholePower(Tensor x, int64_t exponent) {
  if (exponent == 1)
    return x;
  Tensor square = wholePower(x * x, exponent / 2);
  return exponent % 2 == 1 ? square * x : square;
}

Tensor power(const Node &n) {
  Tensor x = n[0];
  Type f32 = Float32Type::get(n.g.getContext());
  Tensor exponent = n.g.cast(n[1], f32);
  if (auto literal = cast_if_present<FloatAttr>(graph::literalOf(exponent))) {
    double value = literal.getValueAsDouble();
    if (value >= 1 && value <= kMaxMultipliedPower && value == std::floor(value))
      return n.g.broadcast(wholePower(x, static_cast<int64_t>(value)), exponent.extents());
  }
  if (!isa<FloatType>(elementTypeOf(x)))
    unsupported("of integers, unless the exponent is a small positive constant");
  return n.g.cast(n.g.map(Function::Pow, {n.g.cast(x, f32), exponent}), elementTypeOf(x));
}

Tensor castTo(const Node &n) {
  if (n.integer("to") == kFloat64)
    n.g.keepFp32();
  return n.g.cast(n[0], n.type("to"));
}

Tensor clip(const Node &n) {
  Tensor x = n[0];
  for (auto [position, name, function] :
       {std::tuple(1, "min", Function::Max), std::tuple(2, "max", Function::Min)}) {
    if (n.hasInput(position))
      x = apply(function, {x, n[position]});
    else if (n.attribute<FloatAttr>(name))
      x = apply(function, {x, n.real(name, 0)});
  }
  return x;
}

Tensor gelu(const Node &n) {
  Tensor x = n[0];
  Tensor step =
      n.string("approximate", "none") == "tanh"
          ? apply(Function::Tanh, {(x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)})
          : apply(Function::Erf, {x * (1 / std::numbers::sqrt2)});
  return x * 0.5 * (step + 1.0);
}

Outputs dropout(const Node &n) {
  if (n.hasInput(2) && !llvm::is_contained(n.integerInput(2), 0))
    unsupported("in training mode");
  Tensor keep = n.g.scalar(IntegerType::get(n.g.getContext(), 1), 1);
  return {n[0],
          n.g.broadcast(n.opset < 10 ? n.g.cast(keep, elementTypeOf(n[0])) : keep, n[0].extents())};
}

const RuleTable table([]() -> Rules {
  return {
      {"Abs", direct(Function::Abs)},
      {"Add", direct(Function::Add)},
      {"And", direct(Function::Min)},
      {"Cast", castTo},
      {"CastLike", [](const Node &n) { return n.g.cast(n[0], elementTypeOf(n[1])); }},
      {"Ceil", [](const Node &n) { return -apply(Function::Floor, {-n[0]}); }},
      {"Clip", clip},
      {"Cos", direct(Function::Cos)},
      {"Div", direct(Function::Div)},
      {"Dropout", dropout},
      {"Equal", direct(Function::Equal)},
      {"Erf", direct(Function::Erf)},
      {"Exp", direct(Function::Exp)},
      {"Floor", direct(Function::Floor)},
      {"Gelu", gelu},
      {"Greater", swapped(Function::Less)},
      {"GreaterOrEqual", swapped(Function::LessEqual)},
      {"HardSigmoid",
       [](const Node &n) { return hardSigmoid(n[0], n.real("alpha", 0.2), n.real("beta", 0.5)); }},
      {"HardSwish", [](const Node &n) { return n[0] * hardSigmoid(n[0], 1.0 / 6, 0.5); }},
      {"LeakyRelu", [](const Node &n) { return leak(n[0], n.real("alpha", 0.01)); }},
      {"Less", direct(Function::Less)},
      {"LessOrEqual", direct(Function::LessEqual)},
      {"Log", direct(Function::Log)},
      {"Max", folded(Function::Max)},
      {"Mean",
       [](const Node &n) { return fold(Function::Add, n) / static_cast<double>(n.inputCount()); }},
      {"Min", folded(Function::Min)},
      {"Mul", direct(Function::Mul)},
      {"Neg", direct(Function::Neg)},
      {"Not", [](const Node &n) { return logicalNot(n[0]); }},
      {"Or", direct(Function::Max)},
      {"PRelu", [](const Node &n) { return leak(n[0], n[1]); }},
      {"Pow", power},
      {"Reciprocal", [](const Node &n) { return 1.0 / n[0]; }},
      {"Relu", [](const Node &n) { return max(n[0], 0.0); }},
      {"Sigmoid", [](const Node &n) { return sigmoid(n[0]); }},
      {"Sin", direct(Function::Sin)},
      {"Sqrt", direct(Function::Sqrt)},
      {"Sub", direct(Function::Sub)},
      {"Sum", folded(Function::Add)},
      {"Tanh", direct(Function::Tanh)},
      {"Where", direct(Function::Select)},
      {"Xor", [](const Node &n) { return logicalNot(apply(Function::Equal, {n[0], n[1]})); }},
  };
});

} // namespace
} // namespace pumice::onnx
