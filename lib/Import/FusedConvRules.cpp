// ONNX Runtime's convolution with a residual and an activation, which fusion puts together again.

#include "Formulas.h"
#include "Window.h"

namespace pumice::onnx {
namespace {

Tensor fusedConv(const Node &n) {
  Tensor result = withBias(n, convolve(n, n.input(0, 3), n.input(1, 3)), 2);
  if (n.hasInput(3))
    result = result + shaped(n[3], result.extents(), "the residual");
  StringRef name = n.string("activation", "");
  if (name.empty())
    return result;
  Activation activation = Activation::named(name);
  SmallVector<double> parameters = n.reals("activation_params");
  ArrayRef<double> next = parameters;
  activation.set(0, next);
  activation.set(1, next);
  return activation(result);
}

Rules rules() { return {{"com.microsoft.FusedConv", fusedConv}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
