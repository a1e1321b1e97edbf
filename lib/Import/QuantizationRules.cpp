// Linear quantization, and the products of quantized tensors, whose sums are exact in i32.
//
// A last place decides which way a quotient near a tie rounds. So these rules keep fp32 and divide
// exactly, and every device gives the same integers.

#include "Formulas.h"
#include "Window.h"

namespace pumice::onnx {
namespace {

bool isSingle(Tensor x) { return x.rank() <= 1 && x.extents().count() == 1; }

/// Lines up a scale or a zero point that is for all of `x`, or for each position along an axis.
Tensor lineUp(Tensor parameter, Tensor x, int64_t axis) {
  if (isSingle(parameter))
    return x.getBuilder().reshape(parameter, {});
  axis = normalizeAxis(axis, x.rank());
  return alongAxis(shaped(parameter, {x.extent(axis)}, "a scale or zero point"), axis, x.rank());
}

/// Likewise for an input of QuantizeLinear or DequantizeLinear, which may be for blocks.
Tensor parameterOf(const Node &n, size_t position) {
  int64_t block = n.integer("block_size", 0), axis = n.integer("axis", 1);
  if (block < 0 || block > graph::kMaxElements)
    refuse("'block_size' cannot be " + Twine(block));
  if (block == 0 || isSingle(n[position]))
    return lineUp(n[position], n[0], axis);
  axis = normalizeAxis(axis, n[0].rank());
  Extents blocks = n[0].extents();
  blocks[axis] = ceilDiv(blocks[axis], block);
  Coordinates at = n.g.axes(n[0].rank());
  at[axis] = at[axis].floorDiv(block);
  return n.g.view(shaped(n[position], blocks, "a scale or zero point"), n[0].extents(), at);
}

/// Rounds, adds the zero point, which is in f32, and saturates.
Tensor toIntegers(Tensor steps, graph::Operand zero, Type type) {
  if (!type.isInteger(8) && !type.isInteger(16))
    refuse("its result must have integers of 8 or 16 bits");
  double count = 1 << type.getIntOrFloatBitWidth();
  double least = type.isUnsignedInteger() ? 0 : -count / 2;
  return steps.getBuilder().cast(clamp(round(steps) + zero, least, least + count - 1), type);
}

Type unsignedByte(const Node &n) {
  return IntegerType::get(n.g.getContext(), 8, IntegerType::Unsigned);
}

Tensor quantize(const Node &n) {
  n.g.keepFp32();
  Tensor steps = divideExactly(toF32(n[0]), toF32(parameterOf(n, 1)));
  if (Type precision = n.type("precision", n[1].element()); isa<FloatType>(precision))
    steps = toF32(n.g.cast(steps, precision));
  if (!n.hasInput(2))
    return toIntegers(steps, 0.0, n.type("output_dtype", unsignedByte(n)));
  return toIntegers(steps, toF32(alike(parameterOf(n, 2), steps).first), n[2].element());
}

/// In i32.
Tensor centred(Tensor x, Tensor zero) {
  graph::Builder &g = x.getBuilder();
  if (x.isFloat() || (zero && zero.element() != x.element()))
    refuse("a quantized tensor and its zero point must have integers of one type");
  return zero ? g.cast(x, g.i32) - g.cast(alike(zero, x).first, g.i32) : g.cast(x, g.i32);
}

Tensor dequantize(const Node &n) {
  // A scale may be too small for fp16, but a weight is scaled before it is stored.
  if (!llvm::all_of(llvm::seq(n.inputCount()), [&](size_t position) {
        return !n.hasInput(position) || n.isConstant(position);
      }))
    n.g.keepFp32();
  Tensor steps = toF32(centred(n[0], n.hasInput(2) ? parameterOf(n, 2) : Tensor()));
  return n.g.cast(steps * toF32(floats(parameterOf(n, 1))), n.type("output_dtype", n[1].element()));
}

Outputs quantizeDynamically(const Node &n) {
  n.g.keepFp32();
  Tensor x = toF32(floats(n[0]));
  // The rows go first, because one reduction over everything would keep only one workgroup busy.
  auto extreme = [&](Function combiner) {
    Tensor rows = x.rank() > 1 ? n.g.reduce(combiner, x, x.rank() - 1) : x;
    return graph::apply(combiner, {n.g.reduce(combiner, rows, axesFrom(0, x.rank())), 0.0});
  };
  Tensor least = extreme(Function::Min), range = extreme(Function::Max) - least;
  Tensor scale = select(equal(range, 0.0), 1.0, divideExactly(range, n.g.scalar(n.g.f32, 255)));
  Tensor zero = toIntegers(divideExactly(-least, scale), 0.0, unsignedByte(n));
  return {toIntegers(divideExactly(x, scale), toF32(alike(zero, x).first), unsignedByte(n)),
          n.g.reshape(scale, {}), n.g.reshape(zero, {})};
}

/// An optional scale or zero point of `x`. One with several axes broadcasts as it is.
Tensor parameterAlong(const Node &n, size_t position, Tensor x, int64_t axis) {
  if (!n.hasInput(position))
    return {};
  return n[position].rank() > 1 ? n[position] : lineUp(n[position], x, axis);
}

/// Takes the positions of the inputs.
Tensor integerProduct(const Node &n, size_t lhs, size_t lhsZero, size_t rhs, size_t rhsZero) {
  return multiplyMatrices(centred(n.input(lhs, 1), parameterAlong(n, lhsZero, n[lhs], -2)),
                          centred(n.input(rhs, 1), parameterAlong(n, rhsZero, n[rhs], -1)));
}

Tensor integerConvolution(const Node &n, size_t x, size_t xZero, size_t filter, size_t filterZero) {
  return convolve(n, centred(n.input(x, 3), parameterAlong(n, xZero, n[x], 1)),
                  centred(n.input(filter, 3), parameterAlong(n, filterZero, n[filter], 0)));
}

/// The scales of the two operands, inputs 1 and 4, lie along these axes of the sums. Inputs 6 and 7
/// are the result's scale and zero point.
Tensor requantize(const Node &n, Tensor sums, int64_t firstAxis, int64_t secondAxis) {
  auto along = [&](size_t position, int64_t axis) {
    return toF32(n[position].rank() > 1 ? n[position] : lineUp(n[position], sums, axis));
  };
  Tensor factor = divideExactly(along(1, firstAxis) * along(4, secondAxis), along(6, firstAxis));
  return toIntegers(toF32(sums) * factor, along(7, firstAxis), n[7].element());
}

Tensor quantizedProduct(const Node &n) {
  n.g.keepFp32();
  return requantize(n, integerProduct(n, 0, 2, 3, 5), n[3].rank() > 1 ? -2 : -1, -1);
}

Tensor quantizedConvolution(const Node &n) {
  n.g.keepFp32();
  Tensor sums = integerConvolution(n, 0, 2, 3, 5);
  if (!isSingle(n[1]))
    refuse("the input must have a single scale");
  return requantize(n, withBias(n, sums, 8), 1, 1);
}

Rules rules() {
  return {
      {"ConvInteger", [](const Node &n) { return integerConvolution(n, 0, 2, 1, 3); }},
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear", quantizeDynamically},
      {"MatMulInteger", [](const Node &n) { return integerProduct(n, 0, 2, 1, 3); }},
      {"QLinearConv", quantizedConvolution},
      {"QLinearMatMul", quantizedProduct},
      {"QuantizeLinear", quantize},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
