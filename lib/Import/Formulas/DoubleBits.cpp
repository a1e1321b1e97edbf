#include "DoubleBits.h"

namespace pumice::onnx {
namespace {

/// An f64 has 52 fraction bits, which is 29 more than an f32.
constexpr double kFractionBits = 52, kExtraBits = 29;
/// The lowest bit of an f64's exponent field, and the exponent of infinity and NaN.
constexpr double kExponentUnit = 0x1p52, kSpecialExponent = 2047;
/// The exponent biases of f64 and f32.
constexpr double kDoubleBias = 1023, kFloatBias = 127;

Tensor toFloat(Tensor magnitude, Tensor isNegative) {
  // Round to nearest even. A carry out of the fraction correctly increments the exponent.
  Tensor half = bitAnd(shiftRight(magnitude, kExtraBits), 1.0) + (0x1p28 - 1);
  Tensor word =
      shiftRight(magnitude - (kDoubleBias - kFloatBias) * kExponentUnit + half, kExtraBits);
  // Flush subnormals to 0, as a device may do anywhere.
  word = toI32(select(less(word, kLeadingBit), 0.0, min(word, kInfinityBits)));
  word = select(less(kSpecialExponent * kExponentUnit, magnitude), kMagnitudeMask, word);
  return fromBits(select(isNegative, bitOr(word, double{INT32_MIN}), word));
}

Tensor toInteger(Tensor magnitude, Tensor isNegative) {
  Tensor significand = bitAnd(magnitude, kExponentUnit - 1) + kExponentUnit;
  Tensor places = shiftRight(magnitude, kFractionBits) - (kDoubleBias + kFractionBits);
  Tensor whole =
      select(less(places, 0.0), shiftRight(significand, -places), shiftLeft(significand, places));
  return select(isNegative, -whole, whole);
}

} // namespace

Tensor decodeDouble(Tensor bits, Type type) {
  graph::Builder &g = bits.getBuilder();
  g.keepFp32();
  Tensor magnitude = bitAnd(bits, g.integer(INT64_MAX));
  if (type.isInteger(1))
    return less(0.0, magnitude);
  return g.cast((isa<FloatType>(type) ? toFloat : toInteger)(magnitude, less(bits, 0.0)), type);
}

Tensor encodeDouble(Tensor x) {
  graph::Builder &g = x.getBuilder();
  g.keepFp32();
  Tensor word = g.cast(bitsOf(x), g.i64), size = bitAnd(word, kMagnitudeMask);
  Tensor wide = shiftLeft(size, kExtraBits) + (kDoubleBias - kFloatBias) * kExponentUnit;
  wide = select(less(size, kInfinityBits), wide, bitOr(wide, kSpecialExponent * kExponentUnit));
  return bitOr(select(less(size, kLeadingBit), 0.0, wide), bitAnd(word, -0x1p63));
}

} // namespace pumice::onnx
