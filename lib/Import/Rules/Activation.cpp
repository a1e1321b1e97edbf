// Activation functions.

#include "../Formulas/Activation.h"
#include "../Formulas/Elements.h"
#include "../Node.h"

#include <numbers>

namespace pumice::onnx {
namespace {

Tensor gelu(Tensor input, bool isApproximate) {
  return inF32(input, [&](Tensor x) {
    Tensor step = isApproximate ? tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi))
                                : graph::apply(Function::Erf, {x * (1 / std::numbers::sqrt2)});
    return x * 0.5 * (step + 1.0);
  });
}

Tensor standardGelu(const Node &n) {
  return gelu(n[0], n.choice<bool>("approximate", {{"none", false}, {"tanh", true}}));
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
  for (StringRef name : {"Affine", "Celu", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish",
                         "ScaledTanh", "Selu", "Softplus", "Softsign", "Swish", "ThresholdedRelu"})
    rules.emplace(name, [name](const Node &n) { return Activation::read(n, name)(n[0]); });
  return rules;
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
