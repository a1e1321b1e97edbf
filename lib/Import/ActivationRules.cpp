// Activation functions: as operators, and by name within recurrent and fused operators.

#include "Formulas.h"

#include <numbers>

namespace pumice::onnx {
namespace {

Tensor sigmoid(Tensor x) { return 1.0 / (exp(-x) + 1.0); }
Tensor leak(Tensor x, graph::Operand slope) { return select(less(x, 0.0), x * slope, x); }
Tensor hardSigmoid(Tensor x, double slope, double offset) {
  return clamp(x * slope + offset, 0, 1);
}
Tensor elu(Tensor x, double alpha) { return select(less(x, 0.0), expMinusOne(x) * alpha, x); }

// tanh(log(1 + e)) = e (e + 2) / (e (e + 2) + 2), which is 1 long before e overflows.
Tensor mish(Tensor x) {
  Tensor growth = exp(min(x, 20.0)), odds = growth * (growth + 2.0);
  return x * (odds / (odds + 2.0));
}

Tensor gelu(Tensor input, bool isApproximate) {
  return inF32(input, [&](Tensor x) {
    Tensor step = isApproximate ? tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi))
                                : graph::apply(Function::Erf, {x * (1 / std::numbers::sqrt2)});
    return x * 0.5 * (step + 1.0);
  });
}

/// Those that are also operators, whose attributes are the parameters.
const std::map<StringRef, Activation> &operators() {
  static const std::map<StringRef, Activation> all = {
      {"Celu",
       {[](Tensor x, double alpha, double) {
          return select(less(x, 0.0), expMinusOne(x / alpha) * alpha, x);
        },
        {{"alpha", 1}}}},
      {"Elu", {[](Tensor x, double alpha, double) { return elu(x, alpha); }, {{"alpha", 1}}}},
      {"HardSigmoid", {hardSigmoid, {{"alpha", 0.2}, {"beta", 0.5}}}},
      {"HardSwish", {[](Tensor x, double, double) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }}},
      {"LeakyRelu",
       {[](Tensor x, double alpha, double) { return leak(x, alpha); }, {{"alpha", 0.01}}}},
      {"Mish", {[](Tensor x, double, double) { return mish(x); }}},
      {"Selu",
       {[](Tensor x, double alpha, double gamma) { return elu(x, alpha) * gamma; },
        {{"alpha", 1.67326319217681884765625}, {"gamma", 1.05070102214813232421875}}}},
      {"Softplus",
       {[](Tensor x, double, double) { return max(x, 0.0) + logOfOnePlus(exp(-abs(x))); }}},
      {"Softsign", {[](Tensor x, double, double) { return x / (abs(x) + 1.0); }}},
      {"Swish",
       {[](Tensor x, double alpha, double) { return x * sigmoid(x * alpha); }, {{"alpha", 1}}}},
      {"ThresholdedRelu",
       {[](Tensor x, double alpha, double) { return select(less(alpha, x), x, 0.0); },
        {{"alpha", 1}}}},
  };
  return all;
}

const std::map<StringRef, Activation> &others() {
  static const std::map<StringRef, Activation> all = {
      {"Affine",
       {[](Tensor x, double alpha, double beta) { return x * alpha + beta; },
        {{"alpha", 1}, {"beta", 0}}}},
      {"Clip", {clamp, {{"min", -kInfinity}, {"max", kInfinity}}}},
      {"Relu", {[](Tensor x, double, double) { return max(x, 0.0); }}},
      {"ScaledTanh",
       {[](Tensor x, double alpha, double beta) { return tanh(x * beta) * alpha; },
        {{"alpha", 1}, {"beta", 1}}}},
      {"Sigmoid", {[](Tensor x, double, double) { return sigmoid(x); }}},
      {"Tanh", {[](Tensor x, double, double) { return tanh(x); }}},
  };
  return all;
}

auto withAttributes(const Activation &defaults) {
  return [&defaults](const Node &n) {
    Activation activation = defaults;
    for (Activation::Parameter &parameter : activation.parameters)
      parameter.value = n.real(parameter.name, parameter.value);
    return activation(n[0]);
  };
}

Tensor standardGelu(const Node &n) {
  StringRef approximation = n.string("approximate", "none");
  if (approximation != "none" && approximation != "tanh")
    refuse("'approximate' must be 'none' or 'tanh', not '" + approximation + "'");
  return gelu(n[0], approximation == "tanh");
}

Tensor quickGelu(const Node &n) {
  return inF32(n[0], [&](Tensor x) { return x * sigmoid(x * n.real("alpha", 1.702)); });
}

Tensor shrink(const Node &n) {
  Tensor x = n[0];
  double threshold = n.real("lambd", 0.5), bias = n.real("bias", 0);
  Tensor upper = select(less(threshold, x), x - bias, 0.0);
  return x.element().isUnsignedInteger() ? upper : select(less(x, -threshold), x + bias, upper);
}

Rules rules() {
  Rules rules = {
      {"Gelu", standardGelu},
      {"PRelu", [](const Node &n) { return leak(n[0], n[1]); }},
      {"Relu", [](const Node &n) { return max(n[0], 0.0); }},
      {"Shrink", shrink},
      {"Sigmoid", [](const Node &n) { return sigmoid(n[0]); }},
      {"Tanh", [](const Node &n) { return tanh(n[0]); }},
      {"com.microsoft.BiasGelu", [](const Node &n) { return gelu(n[0] + n[1], false); }},
      {"com.microsoft.FastGelu",
       [](const Node &n) { return gelu(n.hasInput(1) ? n[0] + n[1] : n[0], true); }},
      {"com.microsoft.Gelu", [](const Node &n) { return gelu(n[0], false); }},
      {"com.microsoft.QuickGelu", quickGelu},
  };
  for (const auto &[name, activation] : operators())
    rules.emplace(name, withAttributes(activation));
  return rules;
}

const RuleTable table(rules);

} // namespace

Activation Activation::named(StringRef name) {
  for (const auto *family : {&operators(), &others()})
    for (const auto &[known, activation] : *family)
      if (known.equals_insensitive(name))
        return activation;
  unsupported("with the activation '" + name + "'");
}

void Activation::set(size_t position, ArrayRef<double> &values) {
  if (position >= parameters.size() || values.empty())
    return;
  parameters[position].value = values.front();
  values = values.drop_front();
}

Tensor Activation::operator()(Tensor x) const {
  auto value = [&](size_t i) { return i < parameters.size() ? parameters[i].value : 0; };
  return inF32(x, [&](Tensor wide) { return formula(wide, value(0), value(1)); });
}

} // namespace pumice::onnx
