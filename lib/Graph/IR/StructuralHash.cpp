// Each type, attribute and index is encoded as a letter for its kind, followed by its fields. A
// list starts with its length. Tuning keys are hashes of this encoding, so it may be extended for a
// new kind or a new optional field, but what it gives for existing IR must not change. Kinds that
// no graph op holds, such as schedules, are encoded as their text.

#include "pumice/Graph/IR/StructuralHash.h"

#include "pumice/Graph/Indices/Symbols.h"

#include "llvm/Support/ScopedPrinter.h"
#include "llvm/Support/xxhash.h"

namespace pumice::graph {
namespace {

using Digest = std::array<int64_t, 2>;

template <typename T>
Digest digestOf(ArrayRef<T> data) {
  auto [low, high] =
      llvm::xxh3_128bits({reinterpret_cast<const uint8_t *>(data.data()), data.size() * sizeof(T)});
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

} // namespace

void StructuralHash::addBytes(StringRef bytes) {
  llvm::append_range(words, digestOf(ArrayRef(bytes.data(), bytes.size())));
}

void StructuralHash::addList(ArrayRef<int64_t> numbers) {
  add(std::ssize(numbers));
  llvm::append_range(words, numbers);
}

void StructuralHash::add(Type type) {
  if (!type) {
    add('-');
  } else if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    add('t');
    addList(tensor.getShape());
    add(tensor.getElementType());
    add(tensor.getEncoding());
  } else if (type.isIntOrFloat()) {
    add(type.isUnsignedInteger() ? 'u' : type.isInteger() ? 'i' : type.isBF16() ? 'b' : 'f');
    add(type.getIntOrFloatBitWidth());
  } else {
    add('?');
    addBytes(llvm::to_string(type));
  }
}

void StructuralHash::add(Attribute attribute) {
  if (!attribute) {
    add('-');
  } else if (isa<UnitAttr>(attribute)) {
    add('U');
  } else if (auto integer = dyn_cast<IntegerAttr>(attribute)) {
    add('I');
    add(integer.getValue().getSExtValue());
  } else if (auto real = dyn_cast<FloatAttr>(attribute)) {
    add('F');
    add(real.getValue().bitcastToAPInt().getSExtValue());
  } else if (auto list = dyn_cast<DenseI64ArrayAttr>(attribute)) {
    add('A');
    addList(list);
  } else if (auto map = dyn_cast<AffineMapAttr>(attribute)) {
    add('M');
    addMap(map);
  } else if (auto layout = dyn_cast<LayoutAttr>(attribute)) {
    add('L');
    addBytes(layout.getScope());
    add(layout.getOrder());
    add(layout.getPacked().value_or(-1));
    add(layout.getStorage());
    if (layout.getBlock() > 1)
      add(layout.getBlock());
  } else if (auto extents = dyn_cast<ExtentsAttr>(attribute)) {
    add('E');
    addMap(extents.getMap());
    add(extents.getLayout());
  } else if (auto elements = dyn_cast<DenseIntOrFPElementsAttr>(attribute)) {
    add(elements.isSplat() ? 'S' : 'D');
    addBytes(llvm::toStringRef(elements.getRawData()));
  } else if (auto resource = dyn_cast<DenseResourceElementsAttr>(attribute)) {
    add('R');
    addBytes(resource.getRawHandle().getKey());
  } else {
    add('?');
    addBytes(llvm::to_string(attribute));
  }
}

void StructuralHash::addMap(AffineMapAttr map) {
  if (map.getValue().getNumSymbols() > 0) {
    size_t known = symbols.size();
    collectSymbols(map, symbols);
    for (Index symbol : getSymbols().drop_front(known))
      words.append({'#', lookUpSymbol(symbol).getMin(), lookUpSymbol(symbol).getMax()});
    // This also reorders sums and products, whose terms MLIR sorts by the symbols' numbers.
    map = renumberSymbols(map, getSymbols());
  }
  words.append({':', map.getValue().getNumDims(), map.getValue().getNumResults()});
  for (Index result : map.getValue().getResults())
    addIndex(result);
}

void StructuralHash::addIndex(Index index) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index)) {
    words.append({'c', constant.getValue()});
  } else if (auto axis = dyn_cast<AffineDimExpr>(index)) {
    words.append({'d', axis.getPosition()});
  } else if (auto symbol = dyn_cast<AffineSymbolExpr>(index)) {
    words.append({'s', symbol.getPosition()});
  } else {
    using enum AffineExprKind;
    AffineExprKind kind = index.getKind();
    add(kind == Add ? '+' : kind == Mul ? '*' : kind == Mod ? '%' : kind == FloorDiv ? '/' : '^');
    addIndex(cast<AffineBinaryOpExpr>(index).getLHS());
    addIndex(cast<AffineBinaryOpExpr>(index).getRHS());
  }
}

void StructuralHash::addAttributesOf(Operation &op) {
  // A dictionary is sorted by name, so the order in which an op declares them does not matter.
  for (NamedAttribute attribute : op.getAttrDictionary()) {
    StringRef name = attribute.getName();
    if (!llvm::is_contained(op.getName().getAttributeNames(), attribute.getName()) ||
        !(options.onlyAttributes.empty() || llvm::is_contained(options.onlyAttributes, name)))
      continue;
    add('=');
    addBytes(name);
    // Functions go by their names, because adding one to Functions.def renumbers the others.
    if (name == "function" || name == "combiner")
      addBytes(stringifyEnum(cast<FunctionAttr>(attribute.getValue()).getValue()));
    else
      add(attribute.getValue());
  }
}

void StructuralHash::add(Block &body) {
  // An op refers to an operand by its position in the block. If order is ignored, it uses the hash
  // of the operand's op instead, and only the terminator's encoding is kept, as in a Merkle tree.
  DenseMap<Value, Digest> references;
  for (BlockArgument argument : body.getArguments())
    references[argument] = {argument.getArgNumber(), 0};
  for (Operation &op : body) {
    size_t start = words.size();
    addBytes(op.getName().getStringRef());
    addAttributesOf(op);
    words.append({'(', op.getNumOperands(), op.getNumResults()});
    for (Value operand : op.getOperands())
      llvm::append_range(words, references.at(operand));
    for (Value result : op.getResults()) {
      add(result.getType());
      Digest reference = options.ignoresOrder ? digestOf(ArrayRef(words).drop_front(start))
                                              : Digest{references.size(), 0};
      references[result] = reference;
    }
    if (options.ignoresOrder && &op != &body.back())
      words.truncate(start);
  }
}

Attribute StructuralHash::toAttr(MLIRContext *context) const {
  return DenseI64ArrayAttr::get(context, digestOf(ArrayRef(words)));
}

std::string StructuralHash::toHex() const {
  return llvm::utohexstr(digestOf(ArrayRef(words))[0], /*LowerCase=*/true, /*Width=*/16);
}

} // namespace pumice::graph
