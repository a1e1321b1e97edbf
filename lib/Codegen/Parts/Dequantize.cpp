#include "Dequantize.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Quantization.h"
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

/// Returns the level that a field of 4 bits stands for, as a float.
Val levelOf(kernel::Builder &k, const Field &field, ArrayRef<int64_t> levels) {
  if (levels.equals(graph::kNonuniformLevels)) {
    Val centered = field.less(k.constant(k.f32, 8));
    return centered * (abs(centered) + 8);
  }
  // The table is four words of bytes, to which 128 is added.
  Val code = field.code();
  auto word = [&](int64_t number) {
    uint32_t bytes = 0;
    for (int64_t level : llvm::reverse(levels.slice(4 * number, 4)))
      bytes = bytes << 8 | static_cast<uint32_t>(level + 128);
    return static_cast<double>(static_cast<int32_t>(bytes));
  };
  auto pair = [&](int64_t first) {
    return select(notEqual(code & 4, 0), k.constant(code.getType(), word(first + 1)), word(first));
  };
  Val bytes = binary<arith::ShRUIOp>(select(less(code, 8), pair(0), pair(2)), (code & 3) << 3);
  return Field{bytes, 0, 8}.less(k.constant(k.f32, 128));
}

/// Returns the code of the level that is nearest to `x`, as a float.
Val countLevelsBelow(Val x, ArrayRef<int64_t> levels) {
  Val count = x.getBuilder().constant(x.getType(), 0);
  for (auto [below, above] : llvm::zip(levels, levels.drop_front()))
    count = select(less(x, static_cast<double>(below + above) / 2), count, count + 1);
  return count;
}

/// Decodes a value whose code or whose scale is in several parts of its row.
Scaled decodeParts(kernel::Builder &k, Evaluator &group, graph::DequantizeOp op,
                   ArrayRef<Index> coordinates, Scaled low, Val offset) {
  using graph::Packing;
  graph::Definition definition = op.define();
  Packing packing(op);
  auto [centered, scale] = low;
  for (const Packing::Part &part : packing.others) {
    Val words = group.read(definition.accesses[part.access], coordinates);
    Index number =
        k.space.simplify(coordinates[op.getAxis()].floorDiv(part.step) % part.fieldsPerWord());
    auto valueOf = [&](Val word, Index field) {
      auto bits = static_cast<int>(part.bits);
      if (part.kind == Packing::Kind::High)
        return findField(k, word, field, bits).less(k.constant(k.f32, 0));
      // Flipping the sign bit of a byte adds 128 to it.
      return findField(k, word ^ static_cast<int32_t>(0x80808080), field, bits)
          .less(k.constant(k.f32, 128));
    };
    Val value = !dependsOn(number, k.component())
                    ? valueOf(words, number)
                    : k.vector(kComponents, [&](int64_t component) {
                        return valueOf(words[component], k.atComponent(number, component)[0]);
                      });
    if (part.kind == Packing::Kind::High)
      centered = centered + value * (1 << packing.lowBits);
    else if (part.kind == Packing::Kind::NestedScales)
      scale = scale * value;
    else
      offset = offset * value;
  }
  // A scale may be 0, so the offset cannot become a zero point.
  return offset ? Scaled{centered * scale + offset, k.constant(k.f32, 1)} : Scaled{centered, scale};
}

/// Packs four bytes with one load, if they are adjacent in a buffer and quantizing them only adds
/// 128 to signed ones. Otherwise it returns null.
Val loadBytes(kernel::Builder &k, Evaluator &group, graph::QuantizeOp op, Coordinates first) {
  Value source = op.getInput();
  Type type = elementTypeOf(source);
  bool isSigned = !type.isUnsignedInteger();
  if (!type.isInteger(8) || op.getBits() != 8 || !graph::isLiteral(op.getScales(), 1) ||
      !graph::isLiteral(op.getZeros(), isSigned ? 128 : 0))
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
  // Four adjacent words come from the same load of 16 bytes, if their place in it is known.
  int64_t count = layout.getTexelCount();
  std::optional<int64_t> place = constantOf(k.space.simplify(address.texel[0] % kComponents));
  Val word =
      place && count % kComponents == 0
          ? k.read(buffer, k.clamp(address.texel[0].floorDiv(kComponents), count / kComponents),
                   VectorType::get(kComponents, k.i32))[*place]
          : k.read(buffer, k.clamp(address.texel[0], count), k.i32);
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
  Field field = findField(k, word, number, static_cast<int>(graph::Packing(op).lowBits));
  if (std::optional<ArrayRef<int64_t>> levels = op.getLevels()) {
    Val level = levelOf(k, field, *levels);
    return graph::isLiteral(op.getZeros(), 0)
               ? level
               : level - convertElement(zero, elementTypeOf(op.getZeros()), k.f32);
  }
  if (op.getOffsets())
    return field.less(k.constant(k.f32, 0));
  if (!isa<FloatType>(elementTypeOf(op)))
    return field.code() - zero;
  if (zero.isFloat())
    return field.code().convert<arith::UIToFPOp>(k.f32) - zero;
  return field.less(convertElement(zero, elementTypeOf(op.getZeros()), k.f32));
}

bool hasConstantParameters(graph::DequantizeOp op) {
  return llvm::all_of(op->getOperands().drop_front(), [](Value operand) {
    return graph::isConstant(operand) || graph::outerConstant(operand);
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
  Val centered = !dependsOn(number, k.component())
                     ? centeredValue(k, op, words, number, zero)
                     : k.vector(kComponents, [&](int64_t component) {
                         return centeredValue(k, op, words[component],
                                              k.atComponent(number, component)[0], zero[component]);
                       });
  return decodeParts(k, group, op, coordinates, {centered, scale}, op.getOffsets() ? zero : Val());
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
    Val code = op.getLevels()
                   ? countLevelsBelow(scaled + zero, *op.getLevels())
                   : min(max(scaled.apply<math::RoundEvenOp>() + zero, 0), (1 << bits) - 1);
    word = word | code.convert<arith::FPToSIOp>(k.i32) << field * bits;
  }
  return word;
}

} // namespace pumice::codegen
