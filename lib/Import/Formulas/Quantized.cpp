#include "Quantized.h"

#include "Axes.h"
#include "Elements.h"
#include "Reductions.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/Ranges.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Quantization.h"

#include <bit>

namespace pumice::onnx {
namespace {

/// Returns a scale or zero point, but refuses it unless it has one element for each block.
Tensor forBlocks(Tensor parameter, Tensor x, Blocks blocks) {
  int64_t axis = normalizeAxis(blocks.axis, x.rank());
  Extents extents = {x.extent(axis)};
  if (blocks.size > 0)
    extents = x.extents().with(axis, ceilDiv(x.extent(axis), blocks.size));
  return shaped(parameter, extents, "a scale or zero point");
}

/// Returns 4 if `codes` was int4 or uint4 in the model, and 8 otherwise. A 4-bit tensor is imported
/// as bytes, by a dequantization inside its weight.
int64_t widthOfCodes(Value codes) {
  auto weight = codes.getDefiningOp<graph::WeightOp>();
  graph::DequantizeOp narrow = weight ? graph::dequantizationBehind(weight.getRoot()) : nullptr;
  return narrow ? narrow.getBits() : 8;
}

bool staysPacked(Tensor x, Tensor scale, Tensor zero, Blocks blocks) {
  auto suits = [&](Tensor parameter) {
    return !parameter ||
           (graph::isConstant(parameter) && (blocks.size > 0 || parameter.rank() < 2));
  };
  return graph::isConstant(x) && !graph::literalOf(x) && x.element().isInteger(8) &&
         pumice::sizeOf(x) > graph::kSmallConstant && suits(scale) && suits(zero);
}

Tensor packed(Tensor x, Tensor scale, Tensor zero, Blocks blocks, int64_t packedAxis, Type type) {
  graph::Builder &g = x.getBuilder();
  graph::Coding coding{widthOfCodes(x), packedAxis, Shape(x.rank(), 1)};
  // Packed values are unsigned, so signed ones are offset, along with their zero points.
  double offset = x.element().isUnsignedInteger() ? 0 : 1 << (coding.bits - 1);
  Tensor words = g.quantize(x, g.scalar(g.f32, 1), g.scalar(g.f32, offset), coding);

  auto place = [&](Tensor parameter) {
    if (isSingle(parameter))
      return g.reshape(parameter, {});
    parameter = forBlocks(parameter, x, blocks);
    int64_t axis = normalizeAxis(blocks.axis, x.rank());
    if (blocks.size > 0) {
      coding.groups[axis] = blocks.size;
      return parameter;
    }
    if (DenseElementsAttr all = graph::evaluateConstant(parameter); all.isSplat())
      return g.constant(all.resizeSplat(RankedTensorType::get({}, parameter.element())));
    Extents extents(x.rank(), 1);
    coding.groups = x.extents().bounds();
    extents[axis] = std::exchange(coding.groups[axis], 1);
    return g.reshape(parameter, extents);
  };
  Tensor scales = scale ? place(scale) : g.scalar(g.i32, 1);
  Tensor zeros = zero ? g.cast(place(zero), unsignedByte(g)) : g.scalar(unsignedByte(g), 0);
  return g.dequantize(words, scales, offset == 0 ? zeros : zeros + offset, coding, x.extents(),
                      type);
}

/// A constant divisor, in the parts that divideToRound() needs.
struct Divisor {
  /// No quotient of this size or more gives a byte without saturating.
  static constexpr int kLimit = 256;
  /// A tie has at most 9 significant bits, so its products with halves of a significand are exact.
  static constexpr int32_t kLowBits = 0xfff;

  float whole, reciprocal = 1 / whole;
  float high = std::bit_cast<float>(std::bit_cast<int32_t>(whole) & ~kLowBits), low = whole - high;

  /// Tries the formula on the floats around each tie. Elsewhere it cannot go wrong.
  bool roundsAsDivision() const {
    constexpr int kNeighbours = 3;
    if (std::isnan(whole) || whole <= 0x1p-60F || whole >= 0x1p60F)
      return false;
    for (int level : llvm::seq(kLimit)) {
      float tie = static_cast<float>(level) + 0.5F;
      for (int step : llvm::seq_inclusive(-kNeighbours, kNeighbours)) {
        auto x = std::bit_cast<float>(std::bit_cast<int32_t>(tie * whole) + step);
        auto excess = static_cast<float>(double{x - tie * high - tie * low} * reciprocal);
        if (std::nearbyint(tie + excess) != std::nearbyint(x / whole))
          return false;
      }
    }
    return true;
  }
};

/// Whether `x` is the result of a product whose input has a scale of many digits, perhaps with a
/// bias and bounds. ONNX leaves the order of such a sum open, so its last bits and its ties mean
/// nothing.
bool isRoundedSum(Value x) {
  Operation *op = x.getDefiningOp();
  if (!op)
    return false;
  if (auto map = dyn_cast<graph::MapOp>(op))
    return llvm::is_contained({Function::Add, Function::Max, Function::Min}, map.getFunction()) &&
           graph::isConstant(map.getOperand(1)) && isRoundedSum(map.getOperand(0));
  graph::MapOp input = isa<graph::ConvOp, graph::MatMulOp>(op)
                           ? graph::mapOf(graph::resolveSource(op->getOperand(0)), Function::Mul)
                           : nullptr;
  auto scale =
      input ? dyn_cast_if_present<FloatAttr>(graph::literalOf(input.getOperand(1))) : nullptr;
  return scale && Divisor{static_cast<float>(scale.getValueAsDouble())}.low != 0;
}

} // namespace

// Multiplying by the reciprocal can go wrong only near a tie, which lies halfway between two
// integers. So this finds the nearest tie, and adds how far the quotient is from it. That distance
// comes from x - tie * scale, which is exact wherever it is small enough to matter.
Tensor divideToRound(Tensor x, Tensor scale, Type type) {
  auto literal = dyn_cast_if_present<FloatAttr>(graph::literalOf(scale));
  if (!literal || scale.rank() > 0 || !type.isInteger(8) || graph::isConstant(x))
    return divideExactly(x, scale);
  Divisor divisor{literal.getValue().convertToFloat()};
  if (!divisor.roundsAsDivision())
    return divideExactly(x, scale);
  if (isRoundedSum(x))
    return x * divisor.reciprocal;
  Tensor rough = x * divisor.reciprocal, tie = floor(rough) + 0.5;
  Tensor rest = x - tie * divisor.high;
  if (divisor.low != 0)
    rest = rest - tie * divisor.low;
  return select(less(abs(rough), double{Divisor::kLimit}), tie + rest * divisor.reciprocal, rough);
}

// Corrects the device's quotient, which may be a few ulps off:
//
// 1. Estimate the quotient of the 24-bit significands from below, in floats.
// 2. Make it exact by dividing the integer remainder, rounding to nearest.
// 3. Move the device's quotient to the nearby float that has this significand.
//
// Zeros, infinities and subnormals keep the device's quotient.
Tensor divideExactly(Tensor a, Tensor b) {
  // Vulkan allows a division to be off by 2.5 ulps.
  constexpr double kSlack = 8;
  if (graph::isConstant(a) && graph::isConstant(b))
    return a / b;
  std::tie(a, b) = broadcastTogether(a, b);
  auto significand = [](Tensor x) {
    return bitOr(bitAnd(bitsOf(x), kLeadingBit - 1), kLeadingBit);
  };
  Tensor top = significand(a), bottom = significand(b);
  top = select(less(top, bottom), top + top, top);

  Tensor tooLow = toI32(toF32(top) * (kLeadingBit / toF32(bottom))) - kSlack;
  Tensor rest = top * kLeadingBit - tooLow * bottom;
  Tensor exact = tooLow + (rest + shiftRight(bottom, 1.0)) / bottom;

  Tensor rough = a / b, lowest = bitsOf(rough) - kSlack, size = abs(rough);
  Tensor steps = bitAnd(exact - lowest, kLeadingBit - 1);
  Tensor isOrdinary = min(lessEqual(steps, 2 * kSlack), min(less(1e-37, size), less(size, 1e38)));
  return select(isOrdinary, fromBits(lowest + steps), rough);
}

Tensor alignParameter(Tensor parameter, Tensor x, Blocks blocks) {
  if (!parameter)
    return {};
  graph::Builder &g = x.getBuilder();
  if (isSingle(parameter))
    return g.reshape(parameter, {});
  int64_t axis = normalizeAxis(blocks.axis, x.rank());
  if (blocks.size == 0)
    return alongAxis(forBlocks(parameter, x, blocks), axis, x.rank());
  return repeatEach(forBlocks(parameter, x, blocks), axis, blocks.size, x.extent(axis));
}

Tensor alignWithSums(Tensor parameter, Tensor sums, int64_t axis) {
  return toF32(parameter.rank() > 1 ? parameter : alignParameter(parameter, sums, {axis}));
}

Tensor toIntegers(Tensor centered, Tensor zero, Type type) {
  if (!type.isInteger(8) && !type.isInteger(16))
    refuse("its result must have integers of 8 or 16 bits");
  // A GPU converts at a fraction of its rate. In this order, one conversion both rounds and casts.
  graph::Builder &g = centered.getBuilder();
  zero = zero ? toI32(broadcastTogether(zero, centered).first) : g.scalar(g.i32, 0);
  auto [least, most] = graph::rangeOfType(type);
  Tensor lower = least - toF32(zero);
  return g.cast(toI32(round(min(max(centered, lower), lower + (most - least)))) + zero, type);
}

Tensor dequantized(Tensor x, Tensor scale, Tensor zero, Blocks blocks, int64_t packedAxis,
                   Type type) {
  graph::Builder &g = x.getBuilder();
  if (x.isFloat() || (zero && zero.element() != x.element()))
    refuse("a quantized tensor and its zero point must have integers of one type");
  if (scale)
    floats(scale);
  if (staysPacked(x, scale, zero, blocks) && (!scale || isa<FloatType>(type)))
    return packed(x, scale, zero, blocks, packedAxis, type);

  // A matmul's zero point with several axes already broadcasts correctly.
  if (zero && (scale || zero.rank() <= 1))
    zero = alignParameter(zero, x, blocks);
  Tensor centered =
      zero ? g.cast(x, g.i32) - g.cast(broadcastTogether(zero, x).first, g.i32) : g.cast(x, g.i32);
  return scale ? g.cast(toF32(centered) * toF32(alignParameter(scale, x, blocks)), type) : centered;
}

Tensor multiplyIntegers(Tensor lhs, Tensor lhsZero, Tensor rhs, Tensor rhsZero) {
  Type i32 = lhs.getBuilder().i32;
  Tensor left = dequantized(lhs, {}, lhsZero, {-2}, lhs.rank() - 1, i32);
  return multiplyMatrices(
      left, dequantized(rhs, {}, rhsZero, {-1}, std::max<int64_t>(rhs.rank() - 2, 0), i32));
}

std::array<Tensor, 3> quantizeDynamically(Tensor x) {
  graph::Builder &g = x.getBuilder();
  g.keepFp32();
  x = toF32(floats(x));
  // Reduce the rows first, because a single reduction over everything would use only one workgroup.
  auto extreme = [&](Function combiner) {
    Tensor rows = x.rank() > 1 ? g.reduce(combiner, x, x.rank() - 1) : x;
    return graph::apply(combiner, {g.reduce(combiner, rows, axesFrom(0, x.rank())), 0.0});
  };
  Tensor least = extreme(Function::Min), range = extreme(Function::Max) - least;
  Tensor scale = select(equal(range, 0.0), 1.0, divideExactly(range, g.scalar(g.f32, 255)));
  Tensor zero = toIntegers(divideExactly(-least, scale), {}, unsignedByte(g));
  return {toIntegers(divideExactly(x, scale), zero, unsignedByte(g)), g.reshape(scale, {}),
          g.reshape(zero, {})};
}

} // namespace pumice::onnx
