// The quantized operators that ONNX Runtime's quantizer and optimizer emit. Most dequantize their
// inputs, compute in fp32 and quantize the result, all of which fuses into one kernel.

#include "../Formulas/Activation.h"
#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Quantized.h"
#include "../Formulas/Reductions.h"
#include "../Formulas/Window.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

Tensor single(const Node &n, size_t position) {
  if (!isSingle(n[position]))
    refuse("input " + Twine(position) + " must be a single number");
  return n.scalarInput(position);
}

Tensor singleZero(const Node &n, size_t position) {
  return n.hasInput(position) ? single(n, position) : Tensor();
}

/// Dequantizes the input at `position`. The next two inputs are its scale and zero point.
Tensor dequantizeInput(const Node &n, size_t position) {
  n.g.keepFp32();
  return dequantized(n[position], single(n, position + 1), singleZero(n, position + 2), {},
                     n[position].rank() - 1, n.g.f32);
}

/// Quantizes `values`. The input at `position` is the scale, and the next one is the zero point.
Tensor quantizeResult(const Node &n, Tensor values, size_t position, Type type) {
  return toIntegers(divideToRound(values, toF32(floats(single(n, position))), type),
                    singleZero(n, position + 1), type);
}

auto unary(Tensor (*formula)(const Node &, Tensor)) {
  return [=](const Node &n) {
    return quantizeResult(n, formula(n, dequantizeInput(n, 0)), 3, n[0].element());
  };
}

auto binary(Function function) {
  return [=](const Node &n) {
    Tensor a = dequantizeInput(n, 0), b = dequantizeInput(n, 3);
    return quantizeResult(n, graph::apply(function, {a, b}), 6, n[0].element());
  };
}

Tensor logistic(const Node &, Tensor x) { return sigmoid(x); }
Tensor leakyRelu(const Node &n, Tensor x) { return Activation::read(n, "LeakyRelu")(x); }

Tensor softmaxOf(const Node &n, Tensor x) {
  int64_t axis = normalizeAxis(n.integer("axis", -1), x.rank());
  return softmax(x, n.integer("opset") < 13 ? axesFrom(axis, x.rank()) : Shape{axis});
}

Tensor globalAverage(const Node &n, Tensor x) {
  int64_t rank = n.input(0, 3).rank();
  return mean(x, n.flag("channels_last") ? axesFrom(1, rank - 1) : axesFrom(2, rank));
}

Tensor average(const Node &n, Tensor x) {
  if (n.flag("channels_last"))
    unsupported("with 'channels_last'");
  return averagePool(n, x);
}

Tensor concat(const Node &n) {
  Values pieces = {dequantizeInput(n, 2)};
  for (size_t position = 5; position < n.inputCount(); position += 3)
    pieces.push_back(dequantizeInput(n, position));
  return quantizeResult(n, n.g.concat(pieces, normalizeAxis(n.integer("axis"), n[2].rank())), 0,
                        n[2].element());
}

Tensor where(const Node &n) {
  Tensor a = dequantizeInput(n, 1), b = dequantizeInput(n, 4);
  return quantizeResult(n, select(n[0], a, b), 7, n[1].element());
}

Tensor gemm(const Node &n) {
  n.g.keepFp32();
  auto matrix = [&](size_t position, bool isTransposed, int64_t depthAxis) {
    int64_t depth = isTransposed ? 1 - depthAxis : depthAxis;
    Tensor centered = dequantized(ranked(n[position], 2, "a matrix"), {},
                                  n.optionalInput(position + 2), {1 - depth}, depth, n.g.i32);
    return isTransposed ? n.g.transpose(centered, {1, 0}) : centered;
  };
  Tensor lhs = matrix(0, n.flag("transA"), 1);
  Tensor sums = n.g.matmul(lhs, matrix(3, n.flag("transB"), 0));
  if (n.hasInput(6))
    sums = sums + n[6];
  Tensor scale =
      toF32(floats(single(n, 1))) * alignWithSums(floats(n[4]), sums, 1) * n.real("alpha", 1);
  if (!n.hasInput(7))
    return toF32(sums) * scale;
  return toIntegers(toF32(sums) * divideExactly(scale, toF32(single(n, 7))), single(n, 8),
                    n[8].element());
}

/// Builds an integer matmul with a float result. `lhs` holds the bytes, their scale and their zero
/// point. The right operand is input 1, and `scale`, `zero` and `bias` are input positions.
Tensor matmulToFloats(const Node &n, const std::array<Tensor, 3> &lhs, size_t scale, size_t zero,
                      size_t bias) {
  Tensor sums = multiplyIntegers(lhs[0], lhs[2], n.input(1, 1), n.optionalInput(zero));
  Tensor result = toF32(sums) * (alignWithSums(floats(lhs[1]), sums, -1) *
                                 alignWithSums(floats(n[scale]), sums, -1));
  return n.g.cast(n.hasInput(bias) ? result + toF32(n[bias]) : result, n[scale].element());
}

Rules rules() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul",
       [](const Node &n) {
         return matmulToFloats(n, quantizeDynamically(n.input(0, 1)), 2, 3, 4);
       }},
      {"com.microsoft.MatMulIntegerToFloat",
       [](const Node &n) {
         n.g.keepFp32();
         return matmulToFloats(n, {n.input(0, 1), n[2], n.optionalInput(4)}, 3, 5, 6);
       }},
      {"com.microsoft.QGemm", gemm},
      {"com.microsoft.QLinearAdd", binary(Function::Add)},
      {"com.microsoft.QLinearAveragePool", unary(average)},
      {"com.microsoft.QLinearConcat", concat},
      {"com.microsoft.QLinearGlobalAveragePool", unary(globalAverage)},
      {"com.microsoft.QLinearLeakyRelu", unary(leakyRelu)},
      {"com.microsoft.QLinearMul", binary(Function::Mul)},
      {"com.microsoft.QLinearSigmoid", unary(logistic)},
      {"com.microsoft.QLinearSoftmax", unary(softmaxOf)},
      {"com.microsoft.QLinearWhere", where},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
