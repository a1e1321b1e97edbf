// Operators on weights of a few bits, with a scale for each block of a row: ONNX Runtime's, and the
// one that the front end for GGUF files makes.

#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Quantized.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"
#include "pumice/Graph/IR/Quantization.h"

namespace pumice::onnx {
namespace {

int64_t readBits(const Node &n) {
  int64_t bits = n.integer("bits", 4);
  if (!llvm::is_contained({2, 4, 8}, bits))
    unsupported("with " + Twine(bits) + " bits");
  return bits;
}

int64_t positiveInteger(const Node &n, StringRef name, std::optional<int64_t> fallback = {}) {
  int64_t size = n.integer(name, fallback);
  if (size < 1 || size > graph::kMaxElements)
    refuse("'" + name + "' cannot be " + Twine(size));
  return size;
}

/// Reshapes `x` to `extents`, checking only its size. Models store these tensors either flat or
/// with an axis for the blocks.
Tensor reshapeChecked(Tensor x, const Extents &extents, const Twine &what) {
  if (x.extents().count() != extents.count())
    refuse(what + " has the shape " + shown(x.extents()) + ", but needs the elements of " +
           extents.str());
  return x.getBuilder().reshape(x, extents);
}

/// Dequantizes rows that are packed into bytes, with the first value in the lowest bits. Integer
/// zero points are packed in the same way. The default zero point is 2^(bits - 1).
Tensor unpackRows(Tensor bytes, Tensor scales, Tensor zeros, int64_t bits, int64_t blockSize,
                  int64_t length) {
  graph::Builder &g = bytes.getBuilder();
  Type byte = bytes.element();
  if (!byte.isUnsignedInteger(8) || (zeros && !zeros.isFloat() && zeros.element() != byte))
    refuse("its codes and any packed zero points must be of the type uint8");
  int64_t axis = bytes.rank() - 1, count = ceilDiv(length, blockSize);
  Extents blocks = bytes.extents().with(axis, count);
  graph::Coding coding{bits, axis, Shape(bytes.rank(), 1)};

  if (!zeros)
    zeros = g.scalar(byte, 1 << (bits - 1));
  else if (zeros.isFloat())
    zeros = reshapeChecked(zeros, blocks, "the tensor of zero points");
  else
    zeros = g.dequantize(reshapeChecked(zeros, blocks.with(axis, ceilDiv(count * bits, 8)),
                                        "the tensor of zero points"),
                         g.scalar(byte, 1), g.scalar(byte, 0), coding, blocks, byte);

  Tensor words =
      g.quantize(bytes, g.scalar(g.f32, 1), g.scalar(g.f32, 0), {8, axis, coding.groups});
  coding.groups[axis] = blockSize;
  return g.dequantize(g.slice(words, axis, 0, ceilDiv(length * bits, graph::kWordBits)),
                      reshapeChecked(floats(scales), blocks, "the tensor of scales"), zeros, coding,
                      blocks.with(axis, length), scales.element());
}

Tensor multiply(const Node &n) {
  if (n.hasInput(4))
    unsupported("with 'g_idx'");
  if (n.flag("weight_prepacked"))
    unsupported("with weights that are packed for CUDA");
  int64_t bits = readBits(n), blockSize = positiveInteger(n, "block_size");
  int64_t depth = positiveInteger(n, "K"), columns = positiveInteger(n, "N");
  if (blockSize * bits % 8 != 0)
    refuse("a block of " + Twine(blockSize) + " codes does not fill its bytes");
  Extents rows = {columns, roundUp(depth, blockSize) * bits / 8};
  graph::checkExtents(rows);
  Tensor weights = unpackRows(reshapeChecked(n[1], rows, "the tensor of codes"), n[2],
                              n.optionalInput(3), bits, blockSize, depth);
  Tensor result = multiplyMatrices(floats(n.input(0, 1)), n.g.transpose(weights, {1, 0}));
  return n.hasInput(5) ? result + shaped(n[5], {columns}, "the bias") : result;
}

/// What the codes of bitsandbytes stand for. FP4 is a sign and a tiny float, in twelfths. NF4 has
/// quantiles of the normal distribution.
constexpr std::array<float, 16> kFp4 = {
    0, 0.0625F / 12,  8.0F / 12,  1,  4.0F / 12,  6.0F / 12,  2.0F / 12,  3.0F / 12,
    0, -0.0625F / 12, -8.0F / 12, -1, -4.0F / 12, -6.0F / 12, -2.0F / 12, -3.0F / 12};
constexpr std::array<float, 16> kNf4 = {-1,           -0.69619280F, -0.52507305F, -0.39491749F,
                                        -0.28444138F, -0.18477343F, -0.09105004F, 0,
                                        0.07958030F,  0.16093020F,  0.24611230F,  0.33791524F,
                                        0.44070983F,  0.56261700F,  0.72295684F,  1};

/// MatMulBnb4. Its blocks run on from row to row, and a byte has its first code in the high bits.
/// Its levels are no integers, so the weight folds into floats.
Tensor multiplyByLevels(const Node &n) {
  if (!n.flag("transB", true))
    unsupported("with 'transB' 0, which is for training");
  int64_t kind = n.integer("quant_type"), blockSize = positiveInteger(n, "block_size");
  if (kind != 0 && kind != 1)
    refuse("'quant_type' must be 0 for FP4 or 1 for NF4, not " + Twine(kind));
  if (!n[1].element().isUnsignedInteger(8))
    refuse("its codes must be of the type uint8");
  int64_t depth = positiveInteger(n, "K"), columns = positiveInteger(n, "N");
  graph::checkExtents({columns, depth});
  int64_t count = columns * depth, bytes = ceilDiv(count, 2), blocks = ceilDiv(count, blockSize);

  // The two values of each possible byte.
  const auto &levels = kind == 0 ? kFp4 : kNf4;
  SmallVector<float> pairs;
  for (float first : levels)
    for (float second : levels)
      pairs.append({first, second});
  graph::Builder &g = n.g;
  Tensor table = g.constant({256, 2}, g.f32, ArrayRef(pairs));
  Tensor values = g.take(table, toI32(reshapeChecked(n[1], {bytes}, "the tensor of codes")), 0);

  values = g.pad(g.reshape(values, {2 * bytes}), {0}, {blocks * blockSize - 2 * bytes},
                 graph::scalarAttr(g.f32, 0));
  values = g.reshape(values, {blocks, blockSize}) *
           toF32(reshapeChecked(floats(n[2]), {blocks, 1}, "the tensor of scales"));
  values = g.slice(g.reshape(values, {blocks * blockSize}), 0, 0, count);
  Tensor weights = g.cast(g.reshape(values, {columns, depth}), floats(n.input(0, 1)).element());
  return multiplyMatrices(n[0], g.transpose(weights, {1, 0}));
}

Tensor gather(const Node &n) {
  Tensor data = n.input(0, 1), table;
  Blocks blocks{normalizeAxis(n.integer("quantize_axis", 1), data.rank()),
                positiveInteger(n, "block_size", 128)};
  int64_t axis = normalizeAxis(n.integer("gather_axis", 0), data.rank());
  if (n.flag(kHasNibbles)) {
    table = dequantized(data, n[2], n.optionalInput(3), blocks, blocks.axis, n[2].element());
  } else if (blocks.axis == data.rank() - 1) {
    int64_t bits = readBits(n);
    table = unpackRows(data, n[2], n.optionalInput(3), bits, blocks.size,
                       fixed(data.extent(-1), "a length of rows") * 8 / bits);
  } else {
    refuse("bytes must be quantized along their last axis");
  }
  return checkedTake(table, n[1], axis);
}

/// pumice.Dequantize is graph.dequantize along the last axis, for rows of `length` floats.
Tensor unpack(const Node &n) {
  Tensor words = n.input(0, 1);
  graph::Coding coding{.bits = n.integer("bits"),
                       .axis = words.rank() - 1,
                       .groups = Shape(words.rank(), 1),
                       .levels = n.integers("levels").value_or(Shape()),
                       .nested = n.integer("nested", 0),
                       .hasOffsets = n.flag("offsets")};
  coding.groups.back() = positiveInteger(n, "block_size");
  return n.g.dequantize(words, n[1], n[2], coding,
                        words.extents().with(-1, positiveInteger(n, "length")), n.g.f32);
}

Rules rules() {
  return {
      {"com.microsoft.GatherBlockQuantized", gather},
      {"com.microsoft.MatMulBnb4", multiplyByLevels},
      {"com.microsoft.MatMulNBits", multiply},
      {"pumice.Dequantize", unpack},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
