#include "TileLoader.h"

#include "Dequantize.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Kernel/Narrow.h"

namespace pumice::codegen {

using namespace kernel;
using graph::Access;

Val TileLoader::read(const Access &access, ArrayRef<Index> point, const Bounds &bounds) {
  if (Val words = loadWhole(access, Coordinates(point), bounds))
    return words;
  Vals words;
  for (Index components : {k.component(), k.component() + kComponents}) {
    Val floats = k.texel(group.read(access, substitute(point, eight, components)));
    if (Checks::mayOverflow(access.source))
      group.getChecks().checkOperand(floats, exists(access, substitute(point, eight, components)));
    words.append(packHalves(select(k.mask(substitute(bounds, eight, components)), floats, 0)));
  }
  return k.vector(words);
}

/// Whether the access reads within the run's extents. Elsewhere it may find garbage.
Val TileLoader::exists(const Access &access, ArrayRef<Index> point) {
  return k.mask(boundsOf(compose(access.coordinates, point), extentsOf(access.source)));
}

/// The accesses to both factors, if this one reads a product of two tensors that are stored in f16.
SmallVector<Access, 2> TileLoader::factorsOf(const Access &access) const {
  auto map = access.source.getDefiningOp<graph::MapOp>();
  auto isHalves = [&](Value factor) {
    Value memory = group.memoryOf(factor);
    return memory && Layout::of(memory).getStorage().isF16();
  };
  if (!map || map.getFunction() != graph::Function::Mul || access.fill ||
      !llvm::all_of(map.getInputs(), isHalves))
    return {};
  SmallVector<Access, 2> factors = map.define().accesses;
  for (Access &factor : factors)
    factor.coordinates = compose(factor.coordinates, access.coordinates);
  return factors;
}

// Codes start with a word. Anything else is a condition, and halves that count only if it holds.
Vals TileLoader::fetch(const Access &access, ArrayRef<Index> point, const Bounds &bounds) {
  if (Vals codes = fetchCodes(access, point, bounds); !codes.empty())
    return codes;
  if (auto factors = factorsOf(access); !factors.empty()) {
    Vals both = fetch(factors[0], point, bounds);
    both.append(fetch(factors[1], point, bounds));
    Val first = exists(access, substitute(point, eight, k.space.constant(0)));
    both.push_back(first ? first : k.constant(k.i1, 1));
    return both;
  }
  Val words = read(access, point, bounds);
  // A mask waits for its load, so it is left for `finish`.
  auto masked = words.getDefiningOp<arith::SelectOp>();
  if (masked && masked.getCondition().getType() == k.i1 &&
      matchPattern(masked.getFalseValue(), m_Zero()))
    return {k.wrap(masked.getCondition()), k.wrap(masked.getTrueValue())};
  return {k.constant(k.i1, 1), words};
}

Val TileLoader::finish(const Access &access, ArrayRef<Val> &fetched) {
  if (auto factors = factorsOf(access); !factors.empty()) {
    Val a = finish(factors[0], fetched), b = finish(factors[1], fetched);
    Val isReal = fetched.consume_front();
    Vals words;
    for (int64_t i : {0, 2}) {
      Val products = unpackHalves({a[i], a[i + 1]}) * unpackHalves({b[i], b[i + 1]});
      if (Checks::mayOverflow(access.source))
        group.getChecks().checkOperand(products, isReal);
      words.append(packHalves(products));
    }
    return k.vector(words);
  }
  if (fetched.front().getType() != k.i1)
    return finishCodes(graph::dequantizationBehind(access.source), fetched);
  Val inside = fetched.consume_front();
  return select(inside, fetched.consume_front(), 0);
}

/// One 16-byte load, if the access leads through views to eight adjacent halves of a buffer.
Val TileLoader::loadWhole(Access access, Coordinates point, Bounds bounds) {
  while (true) {
    point = k.space.simplify(compose(access.coordinates, point));
    if (access.fill && !cast<FloatAttr>(access.fill).getValue().isZero())
      return {};
    if (access.fill)
      bounds.append(access.paddedBounds(point));
    if (!graph::isView(access.source.getDefiningOp()))
      break;
    access = access.source.getDefiningOp<graph::Computation>().define().accesses[0];
  }
  Value buffer = group.memoryOf(access.source);
  if (!buffer)
    return {};
  Layout layout = Layout::of(buffer);
  Index offset = layout.offsetOf(k.space, point);
  Index position = k.space.simplify(offset.floorDiv(kHalvesPerVector));
  if (layout.isImage() || !layout.getStorage().isF16() || layout.getTexelCount() % 2 != 0 ||
      k.space.simplify(offset % kHalvesPerVector) != eight || dependsOn(position, eight))
    return {};
  Val words =
      k.read(buffer, k.clamp(position, layout.getTexelCount() / 2), VectorType::get(4, k.i32));
  if (llvm::all_of(bounds, [&](const Bound &bound) { return k.isUniform(bound, eight); }))
    return select(k.mask(substitute(bounds, eight, k.space.constant(0))), words, 0);
  // A row ends within the vector.
  auto keep = [&](int64_t half, double bits) {
    Val inside = k.mask(substitute(bounds, eight, k.component() * 2 + half));
    return select(inside, k.constant(k.i32, bits), 0);
  };
  Val low = keep(0, 0xffff);
  return words & (low | keep(1, -0x10000));
}

/// The type of a stored tensor of f16 or ui8, or else null.
Type TileLoader::narrowStorageOf(Value tensor) const {
  Value memory = group.memoryOf(tensor);
  if (!memory)
    return {};
  Layout layout = Layout::of(memory);
  Type storage = layout.getStorage();
  return !layout.isImage() && (storage.isF16() || storage.isUnsignedInteger(8)) ? storage : Type();
}

/// The words of eight codes, their scale, their zero, and whether they exist. A narrow scale or
/// zero is its word and its place there. It is empty unless every step of the product takes whole
/// words.
Vals TileLoader::fetchCodes(Access access, ArrayRef<Index> point, const Bounds &bounds) {
  while (auto transpose = access.source.getDefiningOp<graph::TransposeOp>())
    access = {transpose.getInput(),
              compose(transpose.define().accesses[0].coordinates, access.coordinates)};
  auto op = access.source.getDefiningOp<graph::DequantizeOp>();
  if (!op || !hasConstantParameters(op))
    return {};
  int64_t axis = op.getAxis(), perWord = op.getCodesPerWord(), groupSize = op.getGroups()[axis];
  bool isOneGroup =
      groupSize >= shapeOf(op)[axis] || sizeOf(op.getScales()) * sizeOf(op.getZeros()) == 1;
  if (access.coordinates[axis] != getAffineDimExpr(point.size() - 1, op.getContext()) ||
      !dependsOn(point.back(), eight) || perWord > kHalvesPerVector ||
      elementTypeOf(op.getInput()) != k.i32 || shapeOf(op)[axis] % kHalvesPerVector != 0 ||
      (!isOneGroup && groupSize % kHalvesPerVector != 0))
    return {};

  graph::Definition definition = op.define();
  auto codeAt = [&](int64_t number) {
    return substitute(compose(access.coordinates, point), eight, k.space.constant(number));
  };
  Vals fetched;
  for (int64_t first = 0; first < kHalvesPerVector; first += perWord)
    fetched.push_back(group.read(definition.accesses[0], codeAt(first)));
  for (const Access &parameter : llvm::drop_begin(definition.accesses)) {
    Type storage = narrowStorageOf(parameter.source);
    if (!storage) {
      if (!graph::literalOf(parameter.source))
        fetched.push_back(group.read(parameter, codeAt(0)));
      continue;
    }
    Value buffer = group.memoryOf(parameter.source);
    Layout layout = Layout::of(buffer);
    Index offset = layout.offsetOf(k.space, compose(parameter.coordinates, codeAt(0)));
    int64_t bits = storage.getIntOrFloatBitWidth(), count = graph::kWordBits / bits;
    Index word = k.clamp(offset.floorDiv(count), layout.getTexelCount() * kComponents / count);
    fetched.push_back(k.read(buffer, word, k.i32));
    fetched.push_back(k.emitWord(offset % count * bits));
  }
  Val inside = k.mask(substitute(bounds, eight, k.space.constant(0)));
  fetched.push_back(inside ? inside : k.constant(k.i1, 1));
  return fetched;
}

Val TileLoader::finishCodes(graph::DequantizeOp op, ArrayRef<Val> &fetched) {
  auto parameter = [&](Value tensor) {
    if (TypedAttr literal = graph::literalOf(tensor))
      return k.constant(literal);
    Val value = fetched.consume_front();
    Type storage = narrowStorageOf(tensor);
    if (!storage)
      return value;
    value = binary<arith::ShRUIOp>(value, fetched.consume_front());
    return storage.isF16() ? unpackHalves(value)[0] : value & 0xff;
  };
  int64_t perWord = op.getCodesPerWord();
  ArrayRef<Val> words = fetched.take_front(kHalvesPerVector / perWord);
  fetched = fetched.drop_front(words.size());
  Val scale = parameter(op.getScales()), zero = parameter(op.getZeros());
  // Steps are finite, so one scale of 0 hides them all.
  scale = select(fetched.consume_front(), scale, 0);
  Vals halves;
  for (int64_t first = 0; first < kHalvesPerVector; first += 2)
    halves.append(packHalves(k.vector(2, [&](int64_t half) {
      Index number = k.space.constant((first + half) % perWord);
      return stepsOf(k, op, words[first / perWord], number, zero) * scale;
    })));
  return k.vector(halves);
}

} // namespace pumice::codegen
