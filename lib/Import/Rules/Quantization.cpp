// Linear quantization, and quantized matmuls and convolutions, which accumulate exactly in i32.
//
// One ulp can decide which way a quotient near a tie rounds. So these rules keep fp32 and divide
// exactly, and every device gives the same integers.

#include "../Formulas/Elements.h"
#include "../Formulas/Quantized.h"
#include "../Formulas/Window.h"
#include "../Importer.h"

namespace pumice::onnx {
namespace {

Blocks readBlocks(const Node &n) {
  Blocks blocks{n.integer("axis", 1), n.integer("block_size", 0)};
  if (blocks.size < 0 || blocks.size > graph::kMaxElements)
    refuse("'block_size' cannot be " + Twine(blocks.size));
  return blocks;
}

/// Returns the scale and the zero point of a node that has one of each, and whose scale is so far
/// from the ends of f32 that quantizing undoes dequantizing. Otherwise it returns nulls.
std::pair<TypedAttr, TypedAttr> reversibleCoding(const Node &n) {
  auto scale = dyn_cast_if_present<FloatAttr>(graph::literalOf(n[1]));
  TypedAttr zero = n.hasInput(2) ? graph::literalOf(n[2]) : TypedAttr();
  if (!scale || !zero || !scale.getType().isF32() || !zero.getType().isInteger(8))
    return {};
  if (double value = scale.getValueAsDouble(); value > 1e-30 && value < 1e30)
    return {scale, zero};
  return {};
}

/// Quantizers put a pair of nodes with one scale around each reshape and transposition. If `x`
/// comes from the first of such a pair, this returns its bytes, rearranged in the same way.
Tensor findBytes(const Node &n, Tensor x, std::pair<TypedAttr, TypedAttr> coding) {
  if (Value bytes = n.getImporter().memory.bytes.lookup({x, coding.first, coding.second}))
    return n.g.wrap(bytes);
  Operation *op = x.getDefiningOp();
  Tensor bytes = isa_and_present<graph::ReshapeOp, graph::TransposeOp>(op)
                     ? findBytes(n, n.g.wrap(op->getOperand(0)), coding)
                     : Tensor();
  auto transpose = dyn_cast_if_present<graph::TransposeOp>(op);
  return !bytes      ? bytes
         : transpose ? n.g.transpose(bytes, transpose.getOrder())
                     : n.g.reshape(bytes, x.extents());
}

Tensor quantize(const Node &n) {
  n.g.keepFp32();
  Blocks blocks = readBlocks(n);
  Type type = n.type("output_dtype", n.hasInput(2) ? n[2].element() : unsignedByte(n.g));
  if (n.hasInput(2) && type != n[2].element())
    refuse("'output_dtype' must be the type of the zero point");
  Type precision = n.type("precision", n[1].element());
  if (Tensor bytes = precision.isF32() ? findBytes(n, n[0], reversibleCoding(n)) : Tensor())
    return bytes;
  Tensor x = toF32(n[0]), scale = toF32(alignParameter(n[1], n[0], blocks));
  Tensor centered = isa<FloatType>(precision) && !precision.isF32()
                        ? toF32(n.g.cast(divideExactly(x, scale), precision))
                        : divideToRound(x, scale, type);
  return toIntegers(centered, alignParameter(n.optionalInput(2), n[0], blocks), type);
}

/// Returns the axis along which to pack a filter: its input channels, unless there are so few that
/// the words would be mostly empty.
int64_t filterPackedAxis(Tensor filter) {
  constexpr int64_t kLeastChannels = 3;
  return filter.extent(1).bound() >= kLeastChannels ? 1 : 0;
}

/// Guesses which axis of a weight will be K, in order to pack along it. A wrong guess only costs
/// speed.
int64_t guessPackedAxis(const Node &n, Blocks blocks) {
  int64_t rank = n[0].rank();
  if (rank < 2)
    return 0;
  if (n.isReadBy("MatMul"))
    return rank - 2;
  if (rank > 2)
    return filterPackedAxis(n[0]);
  if (isSingle(n[1]) || n.isReadBy("Gather"))
    return 1;
  int64_t axis = normalizeAxis(blocks.axis, rank);
  return blocks.size > 0 ? axis : 1 - axis;
}

Tensor dequantize(const Node &n) {
  // A scale may be too small for fp16. A constant weight needs no such care, because its scales are
  // inspected before they are stored.
  if (!llvm::all_of(llvm::seq(n.inputCount()), [&](size_t position) {
        return !n.hasInput(position) || n.isConstant(position);
      }))
    n.g.keepFp32();
  Blocks blocks = readBlocks(n);
  Tensor x = dequantized(n[0], n[1], n.optionalInput(2), blocks, guessPackedAxis(n, blocks),
                         n.type("output_dtype", n[1].element()));
  if (auto [scale, zero] = reversibleCoding(n); scale && x.element().isF32() && !n.isConstant(0))
    n.getImporter().memory.bytes[{x, scale, zero}] = n[0];
  return x;
}

Outputs dynamicQuantize(const Node &n) {
  auto [bytes, scale, zero] = quantizeDynamically(n[0]);
  return {bytes, scale, zero};
}

/// Builds an i32 matmul. The arguments are input positions.
Tensor integerMatmul(const Node &n, size_t lhs, size_t lhsZero, size_t rhs, size_t rhsZero) {
  return multiplyIntegers(n.input(lhs, 1), n.optionalInput(lhsZero), n.input(rhs, 1),
                          n.optionalInput(rhsZero));
}

Tensor integerConvolution(const Node &n, size_t x, size_t xZero, size_t filter, size_t filterZero) {
  Tensor input = dequantized(n.input(x, 3), {}, n.optionalInput(xZero), {1}, 1, n.g.i32);
  Tensor codes = n.input(filter, 3);
  return convolve(
      n, input,
      dequantized(codes, {}, n.optionalInput(filterZero), {0}, filterPackedAxis(codes), n.g.i32));
}

/// Converts i32 accumulators to the quantized result. The operands' scales, inputs 1 and 4, lie
/// along `firstAxis` and `secondAxis`. Inputs 6 and 7 are the result's scale and zero point.
Tensor requantize(const Node &n, Tensor sums, int64_t firstAxis, int64_t secondAxis) {
  auto along = [&](size_t position, int64_t axis) {
    return alignWithSums(n[position], sums, axis);
  };
  Tensor factor = divideExactly(along(1, firstAxis) * along(4, secondAxis), along(6, firstAxis));
  return toIntegers(toF32(sums) * factor, along(7, firstAxis), n[7].element());
}

Tensor quantizedMatmul(const Node &n) {
  n.g.keepFp32();
  return requantize(n, integerMatmul(n, 0, 2, 3, 5), n[3].rank() > 1 ? -2 : -1, -1);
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
      {"DynamicQuantizeLinear", dynamicQuantize},
      {"MatMulInteger", [](const Node &n) { return integerMatmul(n, 0, 2, 1, 3); }},
      {"QLinearConv", quantizedConvolution},
      {"QLinearMatMul", quantizedMatmul},
      {"QuantizeLinear", quantize},
      {"com.microsoft.DequantizeLinear", dequantize},
      {"com.microsoft.QuantizeLinear", quantize},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
