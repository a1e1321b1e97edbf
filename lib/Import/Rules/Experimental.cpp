// The experimental operators that ONNX has withdrawn. ONNX Runtime still runs them, and models
// that were converted from Core ML, Caffe2 or CNTK have them.

#include "../Formulas/Activation.h"
#include "../Formulas/Elements.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// Scales an image, and adds a bias to each channel.
Tensor scaleImage(const Node &n) {
  return inF32(n.inputOfRank(0, 4), [&](Tensor x) {
    Tensor scaled = x * n.real("scale", 1);
    auto biases = llvm::to_vector_of<float>(n.reals("bias"));
    if (biases.empty())
      return scaled;
    return scaled + alongAxis(shaped(vectorOf(n.g, biases), {x.extent(1)}, "'bias'"), 1, 4);
  });
}

/// 'border' is left, top, right and bottom. 'scale' is a height and a width, which replace the last
/// two borders.
Tensor crop(const Node &n) {
  Tensor x = n.inputOfRank(0, 4);
  Shape border = listOf(4, n.integers("border"), "border");
  Shape sizes = n.integers("scale").value_or(Shape());
  if (!sizes.empty())
    sizes = listOf(2, sizes, "scale");
  for (int64_t size : llvm::concat<int64_t>(border, sizes))
    if (size < 0 || size > graph::kMaxElements)
      refuse("a border or a size cannot be " + Twine(size));
  for (int64_t axis : {2, 3}) {
    int64_t before = border[3 - axis], after = border[5 - axis];
    Extent length = sizes.empty() ? x.extent(axis) - before - after : Extent(sizes[axis - 2]);
    n.g.require(min(isLess(Extent(-1), length), isLess(length + before, x.extent(axis) + 1)),
                "the crop does not fit the image");
    x = n.g.slice(x, axis, before, max(length, 0));
  }
  return x;
}

Tensor parametricSoftplus(const Node &n) {
  return inF32(n[0], [&](Tensor x) {
    return Activation::named("Softplus")(x * n.real("beta", 1)) * n.real("alpha", 1);
  });
}

Tensor scale(const Node &n) {
  return inF32(n[0], [&](Tensor x) { return x * n.real("scale", 1); });
}

Rules rules() {
  return {
      {"Crop", crop},
      {"ImageScaler", scaleImage},
      {"ParametricSoftplus", parametricSoftplus},
      {"Scale", scale},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
