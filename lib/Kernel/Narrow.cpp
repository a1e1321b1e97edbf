#include "pumice/Kernel/Narrow.h"

#include <bit>
#include <cfloat>

namespace pumice::kernel {
namespace {

/// An f32 has this many more mantissa bits than an f16.
constexpr int kDroppedBits = 13;
/// One unit in the last place of an f16, in terms of the bits of an f32.
constexpr int kUlp = 1 << kDroppedBits;
constexpr int kHalfUlp = kUlp / 2;
/// The smallest magnitude that rounds to infinity in f16.
constexpr float kOverflow = 65520;

/// Applies a function of vec4s to a vec4 or a scalar.
Val asVec4(Val value, function_ref<Val(Val)> function) {
  Val result = function(value.getBuilder().vec4(value));
  return value.isVector() ? result : result[0];
}

/// Returns whether all components of `x` come from unpackHalves(), and so are already exact in f16.
/// That is the case after a load of f16 or a cast to it.
bool holdsHalves(Value x) {
  auto components = x.getDefiningOp<vector::FromElementsOp>();
  return components && llvm::all_of(components.getElements(), [](Value component) {
           auto half = component.getDefiningOp<vector::ExtractOp>();
           return half && half.getVector().getDefiningOp<UnpackHalvesOp>();
         });
}

/// Tests the bits, because a driver may assume that x == x.
Val isNaN(Val x) { return less(0x7f800000, bitsOf(x) & 0x7fffffff); }

} // namespace

Vals packHalves(Val floats) {
  ValBuilder &k = floats.getBuilder();
  Vals words;
  for (int64_t component = 0; component < sizeOf(floats); component += 2)
    words.push_back(
        k.make<PackHalvesOp>(k.i32, k.vector({floats[component], floats[component + 1]})));
  return words;
}

Val unpackHalves(ArrayRef<Val> words) {
  ValBuilder &k = words[0].getBuilder();
  Vals components;
  for (Val word : words) {
    Val pair = k.make<UnpackHalvesOp>(VectorType::get(2, k.f32), word);
    components.append({pair[0], pair[1]});
  }
  return k.vector(components);
}

Val castToHalf(Val x) {
  Val bits = bitsOf(x);
  // Round to nearest even in integer arithmetic. That leaves the driver only subnormals to round.
  Val rounded = floatOf((bits + (kHalfUlp - 1) + (bits >> kDroppedBits & 1)) & -kUlp);
  return asVec4(select(less(abs(x), kOverflow), rounded, x * HUGE_VAL),
                [](Val all) { return unpackHalves(packHalves(all)); });
}

Val roundForStorage(Val x, bool isInRange, bool bySelect) {
  if (holdsHalves(x))
    return x;
  Val rounded = floatOf((bitsOf(x) + kHalfUlp) & -kUlp);
  // Make overflow explicit, since a driver that truncates would store the largest f16 instead of
  // infinity.
  if (!isInRange)
    rounded = select(less(graph::kLargestHalf, abs(rounded)), x * HUGE_VAL, rounded);
  // Rounding a NaN's bits may carry into the sign and turn it into a number, so restore the NaN.
  if (bySelect)
    return select(isNaN(x), x, rounded);
  // The second term restores a NaN, and is too small to change any other value.
  return rounded + x * FLT_MIN;
}

Val overflowsHalf(Val x) {
  // Shifting out the sign keeps the magnitudes in order, so one unsigned comparison tests both ends
  // of the range.
  auto magnitudeOf = [](float value) { return std::bit_cast<uint32_t>(value) << 1; };
  uint32_t first = magnitudeOf(kOverflow), end = magnitudeOf(HUGE_VALF);
  return lessUnsigned((bitsOf(x) << 1) - first, end - first);
}

Val roundToBfloat(Val x) {
  Val bits = bitsOf(x);
  Val rounded = select(isNaN(x), 0x7fc00000, bits + 0x7fff + (bits >> 16 & 1));
  return floatOf(rounded & -0x10000);
}

Val toBits(Val value, Type type) {
  ValBuilder &k = value.getBuilder();
  if (type.isInteger(1))
    return value.convert<arith::ExtUIOp>(k.i32);
  if (type.isF16())
    return asVec4(value, [&](Val all) {
      Vals words = packHalves(all);
      return k.vector(kComponents,
                      [&](int component) { return words[component / 2] >> component % 2 * 16; });
    });
  if (type.isBF16())
    return bitsOf(roundToBfloat(value)) >> 16;
  return value.isFloat() ? bitsOf(value) : value;
}

Val fromBits(Val bits, Type type) {
  if (type.isInteger(1))
    return notEqual(bits & 0xff, 0);
  if (type.isF16())
    return asVec4(bits & 0xffff, [](Val all) {
      return unpackHalves({all[0] | all[1] << 16, all[2] | all[3] << 16});
    });
  if (isa<FloatType>(type))
    return floatOf(type.isBF16() ? bits << 16 : bits);
  return wrapTo(type, bits);
}

Val wrapTo(Type logical, Val word) {
  int bits = static_cast<int>(logical.getIntOrFloatBitWidth());
  if (word.isFloat() || bits == 1 || bits >= 32)
    return word;
  return logical.isUnsignedInteger() ? word & ((1 << bits) - 1)
                                     : word << (32 - bits) >> (32 - bits);
}

} // namespace pumice::kernel
