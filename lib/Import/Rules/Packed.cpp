// DequantizePacked, for the block formats of GGUF. Each format is a formula over one block's bytes,
// which gives all the block's elements.

#include "../Formulas/Elements.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// Reads the fields of all blocks. Each result is an i32 or f32 of [blocks, elements] or [blocks,
/// 1].
class Blocks {
public:
  Blocks(Tensor bytes, int64_t elements)
      : g(bytes.getBuilder()), element(g.axes(2)[1]), bytes(bytes), elements(elements) {}

  graph::Builder &g;
  /// The position of an element in its block.
  const Index element;

  Tensor byte(Index at) const { return toI32(g.view(bytes, extentsFor(at), {g.axes(2)[0], at})); }
  Tensor byte(int64_t at) const { return byte(element * 0 + at); }
  Tensor signedByte(Index at) const { return toF32(g.cast(byte(at), g.getRewriter().getI8Type())); }

  /// Reads field number `at` of those that start at the byte `first`. Each run of `width` bytes has
  /// its first `width` fields in the lowest bits, the next ones above those, and so on.
  Tensor field(int64_t first, int64_t bits, int64_t width, Index at) const {
    int64_t perByte = 8 / bits;
    Tensor holder = byte(at.floorDiv(width * perByte) * width + at % width + first);
    return bitAnd(shiftRight(holder, valueOf(at.floorDiv(width) % perByte * bits)),
                  (1 << bits) - 1.0);
  }
  Tensor code(int64_t first, int64_t bits, int64_t width) const {
    return field(first, bits, width, element);
  }

  /// Small scales are subnormal in fp16, so this converts them with integers, which flush nothing.
  Tensor half(int64_t at) const {
    Tensor high = byte(at + 1), bits = bitAnd(high, 127.0) * 256.0 + byte(at);
    Tensor wide = bits * double{1 << 13} + double{112 << 23};
    wide = select(less(bits, double{0x7c00}), wide, wide + double{112 << 23});
    Tensor size = select(less(bits, 1024.0), toF32(bits) * 0x1p-24, fromBits(wide));
    return select(less(high, 128.0), size, -size);
  }

  Tensor valueOf(Index index) const { return g.index(extentsFor(index), index, g.i32); }

  Tensor lookUp(ArrayRef<float> table, Tensor codes) const {
    return g.take(vectorOf(g, table), codes, 0);
  }

private:
  Extents extentsFor(Index index) const {
    return {bytes.extent(0), dependsOn(index, element) ? elements : 1};
  }

  Tensor bytes;
  int64_t elements;
};

constexpr std::array<float, 16> kNonlinearLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                    1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the values of E2M1.
constexpr std::array<float, 16> kFp4Levels = {0, 1,  2,  3,  4,  6,  8,  12,
                                              0, -1, -2, -3, -4, -6, -8, -12};

/// Q4_0 and Q5_0 center their codes, and Q4_1 and Q5_1 add an offset.
template <int64_t Bits, bool HasOffset>
Tensor decodeLinear(const Blocks &b) {
  int64_t first = HasOffset ? 4 : 2;
  Tensor codes =
      Bits == 4 ? b.code(first, 4, 16) : b.code(first + 4, 4, 16) + b.code(first, 1, 1) * 16.0;
  return HasOffset ? b.half(0) * toF32(codes) + b.half(2)
                   : b.half(0) * toF32(codes - double{1 << (Bits - 1)});
}

template <int64_t First>
Tensor decodeBytes(const Blocks &b) {
  return b.half(0) * b.signedByte(b.element + First);
}

Tensor decodeQ2K(const Blocks &b) {
  Tensor both = b.byte(b.element.floorDiv(16));
  return b.half(80) * toF32(bitAnd(both, 15.0)) * toF32(b.code(16, 2, 32)) -
         b.half(82) * toF32(shiftRight(both, 4.0));
}

Tensor decodeQ3K(const Blocks &b) {
  Index part = b.element.floorDiv(16);
  Tensor scales = b.field(96, 4, 8, part) + b.field(104, 2, 4, part) * 16.0 - 32.0;
  return b.half(108) * toF32(scales) * toF32(b.code(32, 2, 32) + b.code(0, 1, 32) * 4.0 - 4.0);
}

/// Q4_K and Q5_K have eight scales and eight minima of 6 bits. The first four of each have a byte,
/// whose spare bits are the high ones of the last four.
template <int64_t Bits>
Tensor decodeWithMinima(const Blocks &b) {
  Index part = b.element.floorDiv(32);
  auto factors = [&](int64_t kind) {
    Tensor own = b.byte(part % 4 + 4 + 4 * kind);
    Tensor joined = b.field(12, 4, 4, part % 4 + 4 * kind) + shiftRight(own, 6.0) * 16.0;
    return b.half(2 * kind) * toF32(select(less(b.valueOf(part), 4.0), bitAnd(own, 63.0), joined));
  };
  Tensor scales = factors(0), minima = factors(1);
  Tensor codes = Bits == 4 ? b.code(16, 4, 32) : b.code(48, 4, 32) + b.code(16, 1, 32) * 16.0;
  return scales * toF32(codes) - minima;
}

Tensor decodeQ6K(const Blocks &b) {
  return b.half(208) * b.signedByte(b.element.floorDiv(16) + 192) *
         toF32(b.code(0, 4, 64) + b.code(128, 2, 32) * 16.0 - 32.0);
}

Tensor decodeQ8K(const Blocks &b) {
  Tensor bits = b.byte(0);
  for (int64_t at : {1, 2, 3})
    bits = bitOr(bits, shiftLeft(b.byte(at), 8.0 * at));
  return fromBits(bits) * b.signedByte(b.element + 4);
}

Tensor decodeIq4Nl(const Blocks &b) {
  return b.half(0) * b.lookUp(kNonlinearLevels, b.code(2, 4, 16));
}

Tensor decodeIq4Xs(const Blocks &b) {
  Index part = b.element.floorDiv(32);
  Tensor scales = b.field(4, 4, 1, part) + b.field(2, 2, 1, part) * 16.0 - 32.0;
  return b.half(0) * toF32(scales) * b.lookUp(kNonlinearLevels, b.code(8, 4, 16));
}

/// A byte is a fraction with up to five digits in base 3. They lie in runs of 32, 16 and 4 bytes.
Tensor decodeTq1(const Blocks &b) {
  auto digits = [&](int64_t first, int64_t width) {
    Index at = (b.element + (256 - 5 * first)) % 256;
    Tensor power = toI32(b.lookUp({1, 3, 9, 27, 81}, b.valueOf(at.floorDiv(width) % 5)));
    return shiftRight(bitAnd(b.byte(at % width + first) * power, 255.0) * 3.0, 8.0);
  };
  Tensor position = b.valueOf(b.element);
  Tensor first = digits(0, 32), second = digits(32, 16), third = digits(48, 4);
  Tensor digit = select(less(position, 160.0), first, select(less(position, 240.0), second, third));
  return b.half(52) * toF32(digit - 1.0);
}

/// The scale is 2^(byte - 128), which is applied in two steps because it may be subnormal.
Tensor decodeMxFp4(const Blocks &b) {
  Tensor exponent = b.byte(0), first = shiftRight(exponent, 1.0);
  auto twoTo = [](Tensor biased) { return fromBits(shiftLeft(biased + 63.0, 23.0)); };
  return b.lookUp(kFp4Levels, b.code(1, 4, 16)) * twoTo(first) * twoTo(exponent - first);
}

/// Each 16 elements have a scale in E4M3, without its sign, and with 0 in place of its NaN.
Tensor decodeNvFp4(const Blocks &b) {
  std::array<float, 256> halved{};
  for (int byte = 0; byte < 256; ++byte) {
    int exponent = byte >> 3 & 15, significand = (byte & 7) + (exponent > 0 ? 8 : 0);
    halved[byte] = byte == 127 ? 0 : std::ldexp(significand, std::max(exponent, 1) - 11);
  }
  return b.lookUp(halved, b.byte(b.element.floorDiv(16))) * b.lookUp(kFp4Levels, b.code(4, 4, 8));
}

struct Format {
  StringRef name;
  int64_t elements, bytes;
  Tensor (*decode)(const Blocks &);
};

constexpr Format kFormats[] = {
    {"q1_0", 128, 18,
     [](const Blocks &b) { return b.half(0) * toF32(b.code(2, 1, 1) * 2.0 - 1.0); }},
    {"q2_0", 64, 18, [](const Blocks &b) { return b.half(0) * toF32(b.code(2, 2, 1) - 1.0); }},
    {"q4_0", 32, 18, decodeLinear<4, false>},
    {"q4_1", 32, 20, decodeLinear<4, true>},
    {"q5_0", 32, 22, decodeLinear<5, false>},
    {"q5_1", 32, 24, decodeLinear<5, true>},
    {"q8_0", 32, 34, decodeBytes<2>},
    {"q8_1", 32, 36, decodeBytes<4>},
    {"q2_k", 256, 84, decodeQ2K},
    {"q3_k", 256, 110, decodeQ3K},
    {"q4_k", 256, 144, decodeWithMinima<4>},
    {"q5_k", 256, 176, decodeWithMinima<5>},
    {"q6_k", 256, 210, decodeQ6K},
    {"q8_k", 256, 292, decodeQ8K},
    {"iq4_nl", 32, 18, decodeIq4Nl},
    {"iq4_xs", 256, 136, decodeIq4Xs},
    {"tq1_0", 256, 54, decodeTq1},
    {"tq2_0", 256, 66, [](const Blocks &b) { return b.half(64) * toF32(b.code(0, 2, 32) - 1.0); }},
    {"mxfp4", 32, 17, decodeMxFp4},
    {"nvfp4", 64, 36, decodeNvFp4},
};

Tensor dequantizePacked(const Node &n) {
  StringRef name = n.string("format", "");
  const Format *format = llvm::find_if(
      kFormats, [&](const Format &each) { return name == "gguf:" + each.name.str(); });
  if (format == std::end(kFormats))
    unsupported("with the format '" + name + "'");
  Extents extents = required(n.integers("shape"), "shape");
  graph::checkExtents(extents);
  if (extents.empty() || extents.back() % format->elements != 0)
    refuse("the rows of " + extents.str() + " are no multiples of " + Twine(format->elements));
  Type type = n.type("output_dtype", n.g.f32);
  if (!n[0].element().isUnsignedInteger(8) || !isa<FloatType>(type))
    refuse("it takes uint8, and gives floating-point numbers");

  Extent count = floorDiv(extents.count(), format->elements);
  Tensor bytes = n.g.reshape(n.inputOfExtents(0, {count * format->bytes}), {count, format->bytes});
  n.g.keepFp32();
  return n.g.cast(n.g.reshape(format->decode(Blocks(bytes, format->elements)), extents), type);
}

Rules rules() { return {{"DequantizePacked", dequantizePacked}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
