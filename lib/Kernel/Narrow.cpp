#include "pumice/Kernel/Narrow.h"

#include <bit>
#include <cfloat>

namespace pumice::kernel {
namespace {

/// The mantissa of an f32 has this many bits more than that of an f16.
constexpr int kDroppedBits = 13;
/// The last place of an f16, in the bits of an f32.
constexpr int kLastPlace = 1 << kDroppedBits;
constexpr int kHalfPlace = kLastPlace / 2;
/// From here on, the nearest f16 is infinite.
constexpr float kOverflow = 65520;

/// Applies a function of texels to a scalar too.
Val onTexel(Val value, function_ref<Val(Val)> function) {
  Val result = function(value.getBuilder().texel(value));
  return value.isVector() ? result : result[0];
}

/// Whether `unpackHalves` made all the components, as it does for a copy of f16 and for a cast to
/// it.
bool holdsHalves(Value x) {
  auto components = x.getDefiningOp<vector::FromElementsOp>();
  return components && llvm::all_of(components.getElements(), [](Value component) {
           auto half = component.getDefiningOp<vector::ExtractOp>();
           return half && half.getVector().getDefiningOp<UnpackHalvesOp>();
         });
}

/// A driver may take x == x for granted, so this compares the bits.
Val isNaN(Val x) {
  return less(0x7f800000, x.convert<arith::BitcastOp>(x.getBuilder().i32) & 0x7fffffff);
}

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
  ValBuilder &k = x.getBuilder();
  Val bits = x.convert<arith::BitcastOp>(k.i32);
  // This leaves a driver nothing to round but subnormals.
  Val rounded = ((bits + (kHalfPlace - 1) + (bits >> kDroppedBits & 1)) & -kLastPlace)
                    .convert<arith::BitcastOp>(k.f32);
  return onTexel(select(less(abs(x), kOverflow), rounded, x * HUGE_VAL),
                 [](Val texel) { return unpackHalves(packHalves(texel)); });
}

Val roundForStorage(Val x, bool isInRange, bool bySelect) {
  if (holdsHalves(x))
    return x;
  ValBuilder &k = x.getBuilder();
  Val rounded = ((x.convert<arith::BitcastOp>(k.i32) + kHalfPlace) & -kLastPlace)
                    .convert<arith::BitcastOp>(k.f32);
  // A driver that truncates would store the largest f16 in place of infinity.
  if (!isInRange)
    rounded = select(less(graph::kLargestHalf, abs(rounded)), x * HUGE_VAL, rounded);
  // The rounding may carry the bits of a NaN into its sign, so a NaN has to come back.
  if (bySelect)
    return select(isNaN(x), x, rounded);
  // The second term is too small to change any other value.
  return rounded + x * FLT_MIN;
}

Val overflowsHalf(Val x) {
  // Shifting out the sign leaves the magnitudes in their order, so one comparison tests both ends.
  auto magnitudeOf = [](float value) { return std::bit_cast<uint32_t>(value) << 1; };
  uint32_t first = magnitudeOf(kOverflow), end = magnitudeOf(HUGE_VALF);
  return lessUnsigned((x.convert<arith::BitcastOp>(x.getBuilder().i32) << 1) - first, end - first);
}

Val roundToBfloat(Val x) {
  ValBuilder &k = x.getBuilder();
  Val bits = x.convert<arith::BitcastOp>(k.i32);
  Val rounded = select(isNaN(x), 0x7fc00000, bits + 0x7fff + (bits >> 16 & 1));
  return (rounded & -0x10000).convert<arith::BitcastOp>(k.f32);
}

Val toBits(Val value, Type type) {
  ValBuilder &k = value.getBuilder();
  if (type.isInteger(1))
    return value.convert<arith::ExtUIOp>(k.i32);
  if (type.isF16())
    return onTexel(value, [&](Val texel) {
      Vals words = packHalves(texel);
      return k.vector(kComponents,
                      [&](int component) { return words[component / 2] >> component % 2 * 16; });
    });
  if (type.isBF16())
    return roundToBfloat(value).convert<arith::BitcastOp>(k.i32) >> 16;
  return value.isFloat() ? value.convert<arith::BitcastOp>(k.i32) : value;
}

Val fromBits(Val bits, Type type) {
  ValBuilder &k = bits.getBuilder();
  if (type.isInteger(1))
    return notEqual(bits & 0xff, 0);
  if (type.isF16())
    return onTexel(bits & 0xffff, [](Val texel) {
      return unpackHalves({texel[0] | texel[1] << 16, texel[2] | texel[3] << 16});
    });
  if (isa<FloatType>(type))
    return (type.isBF16() ? bits << 16 : bits).convert<arith::BitcastOp>(k.f32);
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
