#include "OperandLoader.h"

#include "Dequantize.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Kernel/Narrow.h"

namespace pumice::codegen {

using namespace kernel;
using graph::Access;

Vals OperandLoader::issue(const Source &source) {
  return hasWords ? issueWords(source)
         : defers ? issueVector(operand, source)
                  : Vals{load(operand, source)};
}

Val OperandLoader::finish(ArrayRef<Val> &pending) {
  if (!hasWords)
    return defers ? finishVector(operand, pending) : pending.consume_front();
  Val words = select(pending[0], pending[1], pending[2]);
  pending = pending.drop_front(3);
  return words;
}

/// Returns one vector as packed f16. Unless it is stored as such, the evaluator computes two vec4s,
/// which are checked for overflow.
Val OperandLoader::load(const Access &access, const Source &source) {
  if (Val words = loadContiguous(access, source))
    return words;
  const auto &[point, bounds] = source;
  Vals words;
  for (Index components : {k.component(), k.component() + kComponents}) {
    Val floats = k.vec4(group.read(access, substitute(point, element, components)));
    if (Checks::mayOverflow(access.source))
      group.getChecks().checkOperand(floats,
                                     exists(access, substitute(point, element, components)));
    words.append(packHalves(select(k.mask(substitute(bounds, element, components)), floats, 0)));
  }
  return k.vector(words);
}

/// Issues the loads for four words of bytes. The pending values are the operands of a select that
/// applies the padding, which would otherwise wait for the load.
Vals OperandLoader::issueWords(const Source &source) {
  Val words = select(k.mask(source.bounds), k.vec4(group.read(operand, source.point)), 0);
  if (auto masked = words.getDefiningOp<arith::SelectOp>();
      masked && masked.getCondition().getType() == k.i1)
    return {k.wrap(masked.getCondition()), k.wrap(masked.getTrueValue()),
            k.wrap(masked.getFalseValue())};
  return {k.constant(k.i1, 1), words, k.constant(words.getType(), 0)};
}

/// Whether the access reads within the run's extents. Memory beyond them is undefined.
Val OperandLoader::exists(const Access &access, ArrayRef<Index> point) {
  return k.mask(boundsOf(compose(access.coordinates, point), extentsOf(access.source)));
}

/// If the access reads an element-wise product of two stored f16 tensors, returns accesses to both.
SmallVector<Access, 2> OperandLoader::factorsOf(const Access &access) const {
  auto map = access.source.getDefiningOp<graph::MapOp>();
  auto isHalves = [&](Value factor) {
    Value buffer = group.memoryOf(factor);
    return buffer && Layout::of(buffer).getStorage().isF16();
  };
  if (!map || map.getFunction() != graph::Function::Mul || access.fill ||
      !llvm::all_of(map.getInputs(), isHalves))
    return {};
  SmallVector<Access, 2> factors = map.define().accesses;
  for (Access &factor : factors)
    factor.coordinates = compose(factor.coordinates, access.coordinates);
  return factors;
}

/// Issues the loads for one vector. The pending values are those of issueQuantized(), which start
/// with a word; or those of two factors and a condition; or a condition and packed f16.
Vals OperandLoader::issueVector(const Access &access, const Source &source) {
  if (Vals pending = issueQuantized(access, source); !pending.empty())
    return pending;
  if (auto factors = factorsOf(access); !factors.empty()) {
    Vals both = issueVector(factors[0], source);
    both.append(issueVector(factors[1], source));
    Val first = exists(access, substitute(source.point, element, k.space.constant(0)));
    both.push_back(first ? first : k.constant(k.i1, 1));
    return both;
  }
  Val words = load(access, source);
  // Applying a mask would wait for the load, so that is left to finishVector().
  auto masked = words.getDefiningOp<arith::SelectOp>();
  if (masked && masked.getCondition().getType() == k.i1 &&
      matchPattern(masked.getFalseValue(), m_Zero()))
    return {k.wrap(masked.getCondition()), k.wrap(masked.getTrueValue())};
  return {k.constant(k.i1, 1), words};
}

/// Removes one issueVector() result from the front of `pending`, and returns it as packed f16.
Val OperandLoader::finishVector(const Access &access, ArrayRef<Val> &pending) {
  if (auto factors = factorsOf(access); !factors.empty()) {
    Val a = finishVector(factors[0], pending), b = finishVector(factors[1], pending);
    Val isReal = pending.consume_front();
    Vals words;
    for (int64_t i : {0, 2}) {
      Val products = unpackHalves({a[i], a[i + 1]}) * unpackHalves({b[i], b[i + 1]});
      if (Checks::mayOverflow(access.source))
        group.getChecks().checkOperand(products, isReal);
      words.append(packHalves(products));
    }
    return k.vector(words);
  }
  if (pending.front().getType() != k.i1)
    return finishQuantized(graph::dequantizationBehind(access.source), pending);
  Val inside = pending.consume_front();
  return select(inside, pending.consume_front(), 0);
}

/// Returns one 16-byte load if the access reads eight adjacent f16 of a buffer, and otherwise null.
Val OperandLoader::loadContiguous(const Access &access, const Source &source) {
  graph::ResolvedAccess resolved = graph::resolveAccess(access, source.point, &k.space);
  Bounds bounds = source.bounds;
  for (const auto &[fill, inside] : resolved.paddings) {
    if (!cast<FloatAttr>(fill).getValue().isZero())
      return {};
    bounds.append(inside);
  }
  Value buffer = group.memoryOf(resolved.source);
  if (!buffer)
    return {};
  Layout layout = Layout::of(buffer);
  Index offset = layout.offsetOf(k.space, resolved.coordinates);
  Index position = k.space.simplify(offset.floorDiv(kHalvesPerVector));
  if (layout.isImage() || !layout.getStorage().isF16() || layout.getTexelCount() % 2 != 0 ||
      k.space.simplify(offset % kHalvesPerVector) != element || dependsOn(position, element))
    return {};
  Val words =
      k.read(buffer, k.clamp(position, layout.getTexelCount() / 2), VectorType::get(4, k.i32));
  if (llvm::all_of(bounds, [&](const Bound &bound) { return k.isUniform(bound, element); }))
    return select(k.mask(substitute(bounds, element, k.space.constant(0))), words, 0);
  // A row ends within the vector.
  auto keep = [&](int64_t half, double bits) {
    Val inside = k.mask(substitute(bounds, element, k.component() * 2 + half));
    return select(inside, k.constant(k.i32, bits), 0);
  };
  Val low = keep(0, 0xffff);
  return words & (low | keep(1, -0x10000));
}

/// Returns the storage type of a buffer of f16 or ui8, and otherwise null.
Type OperandLoader::narrowStorageOf(Value tensor) const {
  Value buffer = group.memoryOf(tensor);
  if (!buffer)
    return {};
  Layout layout = Layout::of(buffer);
  Type storage = layout.getStorage();
  return !layout.isImage() && (storage.isF16() || storage.isUnsignedInteger(8)) ? storage : Type();
}

/// Loads a word of codes. If its place among two or four adjacent words is known, it loads all of
/// them, so that the thread's neighbouring vectors share that load.
Val OperandLoader::loadWord(const Access &access, ArrayRef<Index> point) {
  Value buffer = group.memoryOf(access.source);
  if (buffer && !Layout::of(buffer).isImage()) {
    Layout layout = Layout::of(buffer);
    Index offset = layout.offsetOf(k.space, compose(access.coordinates, point));
    for (int64_t width : {4, 2})
      if (std::optional<int64_t> place = constantOf(k.space.simplify(offset % width))) {
        int64_t count = layout.getTexelCount() * kComponents / width;
        return k.read(buffer, k.clamp(offset.floorDiv(width), count),
                      VectorType::get(width, k.i32))[*place];
      }
  }
  return group.read(access, point);
}

/// Issues the loads for eight quantized elements, if they fill whole words and share one scale.
/// Otherwise it returns nothing. The pending values are the words, the scale, the zero point and a
/// condition. A narrow scale or zero point is a word and a shift, and a literal one is left out.
Vals OperandLoader::issueQuantized(const Access &access, const Source &source) {
  const auto &[point, bounds] = source;
  Coordinates variables = axisVariables(k.space.getContext(), std::ssize(point));
  graph::ResolvedAccess resolved = graph::resolveAccess(access, variables);
  auto op = resolved.source.getDefiningOp<graph::DequantizeOp>();
  if (!op || !resolved.paddings.empty() || !hasConstantParameters(op) || op.getOffsets() ||
      !graph::Packing(op).others.empty())
    return {};
  int64_t axis = op.getAxis(), perWord = op.getCodesPerWord(), groupSize = op.getGroups()[axis];
  bool isOneGroup =
      groupSize >= shapeOf(op)[axis] || sizeOf(op.getScales()) * sizeOf(op.getZeros()) == 1;
  // The innermost reduction axis must be all of the packed axis, and not a slice of it.
  size_t inOperand = llvm::find(access.coordinates, variables.back()) - access.coordinates.begin();
  if (resolved.coordinates[axis] != variables.back() || inOperand == access.coordinates.size() ||
      extentsOf(access.source)[inOperand] != extentsOf(op)[axis] ||
      !dependsOn(point.back(), element) || perWord > kHalvesPerVector ||
      elementTypeOf(op.getInput()) != k.i32 || shapeOf(op)[axis] % kHalvesPerVector != 0 ||
      (!isOneGroup && groupSize % kHalvesPerVector != 0))
    return {};

  canInterleave = access.source == operand.source && perWord == kHalvesPerVector &&
                  !op.getLevels() && elementTypeOf(op.getZeros()).isInteger(8) &&
                  isa_and_present<Float16Type>(narrowStorageOf(op.getScales()));
  graph::Definition definition = op.define();
  auto elementAt = [&](int64_t number) {
    return substitute(compose(resolved.coordinates, point), element, k.space.constant(number));
  };
  Vals pending;
  for (int64_t first = 0; first < kHalvesPerVector; first += perWord)
    pending.push_back(loadWord(definition.accesses[0], elementAt(first)));
  for (const Access &parameter : llvm::drop_begin(definition.accesses)) {
    Type storage = narrowStorageOf(parameter.source);
    if (!storage) {
      if (!graph::literalOf(parameter.source))
        pending.push_back(group.read(parameter, elementAt(0)));
      continue;
    }
    Value buffer = group.memoryOf(parameter.source);
    Layout layout = Layout::of(buffer);
    Index offset = layout.offsetOf(k.space, compose(parameter.coordinates, elementAt(0)));
    int64_t bits = storage.getIntOrFloatBitWidth(), count = graph::kWordBits / bits;
    Index word = k.clamp(offset.floorDiv(count), layout.getTexelCount() * kComponents / count);
    pending.push_back(k.read(buffer, word, k.i32));
    pending.push_back(k.emitWord(offset % count * bits));
  }
  Val inside = k.mask(substitute(bounds, element, k.space.constant(0)));
  pending.push_back(inside ? inside : k.constant(k.i1, 1));
  return pending;
}

Val OperandLoader::finishQuantized(graph::DequantizeOp op, ArrayRef<Val> &pending) {
  auto parameter = [&](Value tensor) {
    if (TypedAttr literal = graph::literalOf(tensor))
      return k.constant(literal);
    Val value = pending.consume_front();
    Type storage = narrowStorageOf(tensor);
    if (!storage)
      return value;
    value = binary<arith::ShRUIOp>(value, pending.consume_front());
    return storage.isF16() ? unpackHalves(value)[0] : value & 0xff;
  };
  int64_t perWord = op.getCodesPerWord();
  ArrayRef<Val> words = pending.take_front(kHalvesPerVector / perWord);
  pending = pending.drop_front(words.size());
  Val scale = parameter(op.getScales()), zero = parameter(op.getZeros());
  // Centered values are finite, so a scale of 0 masks all eight.
  scale = select(pending.consume_front(), scale, 0);
  if (interleaves)
    return unpackInterleaved(words[0], scale,
                             convertElement(zero, elementTypeOf(op.getZeros()), k.f32));
  Vals halves;
  for (int64_t first = 0; first < kHalvesPerVector; first += 2)
    halves.append(packHalves(k.vector(2, [&](int64_t half) {
      Index number = k.space.constant((first + half) % perWord);
      return Scaled{centeredValue(k, op, words[first / perWord], number, zero), scale}.value();
    })));
  return k.vector(halves);
}

/// Masks two codes at once into the mantissas of two f16, whose exponent makes each code's lowest
/// bit worth 1. Subtracting that power and the zero point is exact, so only the product is rounded.
Val OperandLoader::unpackInterleaved(Val word, Val scale, Val zero) const {
  auto twice = [&](Val value) { return packHalves(k.vector({value, value}))[0]; };
  return k.vector(kComponents, [&](int64_t pair) {
    bool isHigh = pair % 2 == 1;
    Val codes = shiftUnsigned(word, pair < 2 ? 0 : 8) & (isHigh ? 0x00f000f0 : 0x000f000f);
    return k.make<ScaleHalvesOp>(k.i32, codes | (isHigh ? 0x54005400 : 0x64006400),
                                 twice(zero + (isHigh ? 64 : 1024)), twice(scale));
  });
}

Val OperandLoader::interleave(Val words) {
  return words.getBuilder().vector(kComponents, [&](int64_t pair) {
    Val low = words[pair / 2], high = words[pair / 2 + 2];
    return pair % 2 == 0 ? (low & 0xffff) | high << 16 : shiftUnsigned(low, 16) | (high & -0x10000);
  });
}

} // namespace pumice::codegen
