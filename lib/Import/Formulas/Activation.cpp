#include "Activation.h"

#include "Elements.h"

namespace pumice::onnx {
namespace {

Tensor hardSigmoid(Tensor x, double slope, double offset) {
  return clamp(x * slope + offset, 0, 1);
}

Tensor elu(Tensor x, double alpha) { return select(less(x, 0.0), expMinusOne(x) * alpha, x); }

// With e = exp(x), tanh(log(1 + e)) = e (e + 2) / (e (e + 2) + 2). That reaches 1 long before e
// overflows, so x can be clamped.
Tensor mish(Tensor x) {
  Tensor e = exp(min(x, 20.0)), odds = e * (e + 2.0);
  return x * (odds / (odds + 2.0));
}

const std::map<StringRef, Activation> &activations() {
  static const std::map<StringRef, Activation> all = {
      {"Affine",
       {[](Tensor x, double alpha, double beta) { return x * alpha + beta; },
        {{"alpha", 1}, {"beta", 0}}}},
      {"Celu",
       {[](Tensor x, double alpha, double) {
          return select(less(x, 0.0), expMinusOne(x / alpha) * alpha, x);
        },
        {{"alpha", 1}}}},
      {"Clip", {clamp, {{"min", -kInfinity}, {"max", kInfinity}}}},
      {"Elu", {[](Tensor x, double alpha, double) { return elu(x, alpha); }, {{"alpha", 1}}}},
      {"HardSigmoid", {hardSigmoid, {{"alpha", 0.2}, {"beta", 0.5}}}},
      {"HardSwish", {[](Tensor x, double, double) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }}},
      {"LeakyRelu",
       {[](Tensor x, double alpha, double) { return leak(x, alpha); }, {{"alpha", 0.01}}}},
      {"Mish", {[](Tensor x, double, double) { return mish(x); }}},
      {"Relu", {[](Tensor x, double, double) { return max(x, 0.0); }}},
      {"ScaledTanh",
       {[](Tensor x, double alpha, double beta) { return tanh(x * beta) * alpha; },
        {{"alpha", 1}, {"beta", 1}}}},
      {"Selu",
       {[](Tensor x, double alpha, double gamma) { return elu(x, alpha) * gamma; },
        {{"alpha", 1.67326319217681884765625}, {"gamma", 1.05070102214813232421875}}}},
      {"Sigmoid", {[](Tensor x, double, double) { return sigmoid(x); }}},
      {"Softplus",
       {[](Tensor x, double, double) { return max(x, 0.0) + logOfOnePlus(exp(-abs(x))); }}},
      {"Softsign", {[](Tensor x, double, double) { return x / (abs(x) + 1.0); }}},
      {"Swish",
       {[](Tensor x, double alpha, double) { return x * sigmoid(x * alpha); }, {{"alpha", 1}}}},
      {"Tanh", {[](Tensor x, double, double) { return tanh(x); }}},
      {"ThresholdedRelu",
       {[](Tensor x, double alpha, double) { return select(less(alpha, x), x, 0.0); },
        {{"alpha", 1}}}},
  };
  return all;
}

} // namespace

Activation Activation::named(StringRef name) {
  for (const auto &[known, activation] : activations())
    if (known.equals_insensitive(name))
      return activation;
  unsupported("with the activation '" + name + "'");
}

Activation Activation::read(const Node &n, StringRef name, StringRef prefix) {
  Activation activation = named(name);
  for (Parameter &parameter : activation.parameters)
    parameter.value = n.real((prefix + parameter.name).str(), parameter.value);
  return activation;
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
