#include "Dequantize.h"

#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

constexpr int kMantissaBits = 23, kExponentBias = 127, kHalfWord = 16;

/// A quantized value at a known bit position of a word. `word` may be a vector of words.
struct Field {
  Val word;
  int position, bits;

  Val code() const { return shiftUnsigned(word, position) & ((1 << bits) - 1); }

  /// Returns the code minus an integer zero point, as a float. It masks the field into the mantissa
  /// of a power of two, chosen so that the field's lowest bit is worth 1, and subtracts that power.
  /// At position 0, for example, the power is 2^23. That needs no shift, and no conversion from an
  /// integer, which GPUs run at a fraction of their rate.
  Val less(Val zero) const {
    ValBuilder &k = word.getBuilder();
    int exponent = kMantissaBits - position;
    Val biased =
        (word & (((1 << bits) - 1) << position)) | ((kExponentBias + exponent) << kMantissaBits);
    return exactly(biased.convert<arith::BitcastOp>(k.f32) - (zero + (1 << exponent)));
  }
};

/// Locates code `number` in a word. It shifts no more than it must, so that neighbouring codes
/// share one shift.
Field findField(kernel::Builder &k, Val word, Index number, int bits) {
  int64_t perHalf = kHalfWord / bits, known = 0;
  for (int64_t run : {perHalf, kComponents, int64_t{2}})
    if (std::optional<int64_t> within = constantOf(k.space.simplify(number % run)))
      known = std::max(known, *within % perHalf);
  Val shift = k.emitWord((number - known) * bits);
  return {binary<arith::ShRUIOp>(word, shift), static_cast<int>(known) * bits, bits};
}

/// Packs four bytes with one load, if they are adjacent in a buffer and quantizing them only adds
/// 128 to signed ones. Otherwise it returns null.
Val loadBytes(kernel::Builder &k, Evaluator &group, graph::QuantizeOp op, Coordinates first) {
  Value source = op.getInput();
  Type type = elementTypeOf(source);
  bool isSigned = !type.isUnsignedInteger();
  auto isLiteral = [](Value tensor, double number) {
    return graph::literalOf(tensor) == graph::scalarAttr(elementTypeOf(tensor), number);
  };
  if (!type.isInteger(8) || op.getBits() != 8 || !isLiteral(op.getScales(), 1) ||
      !isLiteral(op.getZeros(), isSigned ? 128 : 0))
    return {};

  first[op.getAxis()] = first[op.getAxis()] + k.component();
  graph::ResolvedAccess bytes = graph::resolveAccess(source, first, &k.space);
  Value buffer = group.memoryOf(bytes.source);
  if (!buffer || !bytes.paddings.empty())
    return {};
  Layout layout = Layout::of(buffer);
  Layout::Address address = layout.addressOf(k.space, bytes.coordinates);
  if (address.component != k.component() || dependsOn(address.texel, k.component()))
    return {};
  Val word = k.read(buffer, k.clamp(address.texel[0], layout.getTexelCount()), k.i32);
  return isSigned ? word ^ static_cast<int32_t>(0x80808080) : word;
}

} // namespace

// `centered` may be (2^23 + code) - (2^23 + zero). A driver that multiplies a constant scale into
// both terms rounds each at the size of 2^23 * scale, which loses up to half a level.
Val Scaled::value() const {
  Val product = centered * scale;
  return matchPattern(scale, m_Constant()) ? exactly(product) : product;
}

Val centeredValue(kernel::Builder &k, graph::DequantizeOp op, Val word, Index number, Val zero) {
  Field field = findField(k, word, number, static_cast<int>(op.getBits()));
  if (!isa<FloatType>(elementTypeOf(op)))
    return field.code() - zero;
  if (zero.isFloat())
    return field.code().convert<arith::UIToFPOp>(k.f32) - zero;
  return field.less(convertElement(zero, elementTypeOf(op.getZeros()), k.f32));
}

bool hasConstantParameters(graph::DequantizeOp op) {
  return llvm::all_of(op->getOperands().drop_front(), [](Value operand) {
    Value outer = graph::outerValue(operand);
    return graph::isConstant(outer ? outer : operand);
  });
}

std::optional<Scaled> scaledAt(kernel::Builder &k, Evaluator &group, const graph::Access &access,
                               ArrayRef<Index> point) {
  graph::ResolvedAccess resolved = graph::resolveAccess(access, point, &k.space);
  auto op = resolved.source.getDefiningOp<graph::DequantizeOp>();
  if (!op || !resolved.paddings.empty() || !hasConstantParameters(op))
    return std::nullopt;
  return decode(k, group, op, resolved.coordinates);
}

Scaled decode(kernel::Builder &k, Evaluator &group, graph::DequantizeOp op,
              ArrayRef<Index> coordinates) {
  graph::Definition definition = op.define();
  Val words = group.read(definition.accesses[0], coordinates);
  Val scale = group.read(definition.accesses[1], coordinates);
  Val zero = group.read(definition.accesses[2], coordinates);
  Index number = k.space.simplify(coordinates[op.getAxis()] % op.getCodesPerWord());
  if (!dependsOn(number, k.component()))
    return {centeredValue(k, op, words, number, zero), scale};
  return {k.vector(kComponents,
                   [&](int64_t component) {
                     return centeredValue(k, op, words[component],
                                          k.atComponent(number, component)[0], zero[component]);
                   }),
          scale};
}

Val encode(kernel::Builder &k, Evaluator &group, graph::QuantizeOp op,
           ArrayRef<Index> coordinates) {
  if (dependsOn(coordinates, k.component()))
    return k.vector(kComponents, [&](int64_t component) {
      return group.at(op, k.atComponent(coordinates, component));
    });
  graph::Definition definition = op.define();
  Coordinates first = compose(definition.accesses[0].coordinates, coordinates);
  if (Val word = loadBytes(k, group, op, first))
    return word;

  auto asFloat = [&](Val value, Value tensor) {
    return convertElement(value, elementTypeOf(tensor), k.f32);
  };
  Val scale = group.read(definition.accesses[1], coordinates);
  Val zero = asFloat(group.read(definition.accesses[2], coordinates), op.getZeros());
  Val word = k.constant(k.i32, 0);
  auto bits = static_cast<int>(op.getBits());
  for (int field : llvm::seq(static_cast<int>(op.getCodesPerWord()))) {
    Coordinates each = first;
    each[op.getAxis()] = each[op.getAxis()] + field;
    Val scaled = asFloat(group.at(op.getInput(), each), op.getInput()) / scale;
    Val code = min(max(scaled.apply<math::RoundEvenOp>() + zero, 0), (1 << bits) - 1);
    word = word | code.convert<arith::FPToSIOp>(k.i32) << field * bits;
  }
  return word;
}

} // namespace pumice::codegen
