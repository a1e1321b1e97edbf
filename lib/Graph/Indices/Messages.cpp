#include "pumice/Graph/Indices/Messages.h"

#include "pumice/Graph/Indices/Symbols.h"

namespace pumice {
namespace {

constexpr StringLiteral kOpening = "${";
/// The operators, in the order of AffineExprKind.
constexpr StringLiteral kSigns = "+*%/^";
/// A formula with more numbers and names than this would not help the user.
constexpr int kMaxFormulaTerms = 6;

std::string toPostfix(Index index) {
  if (std::optional<int64_t> value = constantOf(index))
    return std::to_string(*value);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(index))
    return "s" + std::to_string(symbol.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(index);
  return toPostfix(binary.getLHS()) + " " + toPostfix(binary.getRHS()) + " " +
         kSigns[static_cast<size_t>(index.getKind())];
}

/// Returns null for any text that toPostfix() does not write. A message may quote the model's own.
Index fromPostfix(StringRef text, MLIRContext *context) {
  Coordinates stack;
  for (StringRef word : llvm::split(text, ' ')) {
    int64_t value = 0;
    unsigned symbol = 0;
    if (word.size() == 1 && kSigns.contains(word[0]) && stack.size() >= 2) {
      Index right = stack.pop_back_val();
      stack.back() = getAffineBinaryOpExpr(static_cast<AffineExprKind>(kSigns.find(word[0])),
                                           stack.back(), right);
    } else if (!word.getAsInteger(10, value)) {
      stack.push_back(getAffineConstantExpr(value, context));
    } else if (word.consume_front("s") && !word.getAsInteger(10, symbol)) {
      stack.push_back(getAffineSymbolExpr(symbol, context));
    } else {
      return {};
    }
  }
  return stack.size() == 1 ? stack[0] : Index();
}

/// Whether `index` consists of numbers and named dimensions, and of at most `terms` of them.
bool isShort(Index index, int &terms) {
  if (auto binary = dyn_cast<AffineBinaryOpExpr>(index))
    return isShort(binary.getLHS(), terms) && isShort(binary.getRHS(), terms);
  if (--terms < 0)
    return false;
  if (!isa<AffineSymbolExpr>(index))
    return true;
  graph::SymbolAttr symbol = graph::lookUpSymbol(index);
  AffineMapAttr operands = symbol.getSmallest() ? symbol.getSmallest() : symbol.getLargest();
  if (!operands)
    return !!symbol.getName();
  return llvm::all_of(operands.getValue().getResults(),
                      [&](Index operand) { return isShort(operand, terms); });
}

} // namespace

std::string shown(const Extent &extent) {
  if (extent.isFixed())
    return extent.str();
  // Only a fixed extent needs the context.
  return kOpening.str() + toPostfix(extent.toIndex(nullptr)) + "}";
}

std::string shown(const Extents &extents) {
  auto parts = llvm::map_to_vector(extents, [](const Extent &extent) { return shown(extent); });
  return "[" + llvm::join(parts, ", ") + "]";
}

MessageParts splitMessage(StringRef message, MLIRContext *context) {
  MessageParts parts;
  parts.texts.emplace_back();
  while (message.contains(kOpening)) {
    auto [before, rest] = message.split(kOpening);
    auto [inside, after] = rest.split('}');
    parts.texts.back() += before;
    if (Index index = fromPostfix(inside, context)) {
      parts.extents.emplace_back(index);
      parts.texts.emplace_back();
      message = after;
    } else {
      parts.texts.back() += kOpening;
      message = rest;
    }
  }
  parts.texts.back() += message;
  return parts;
}

std::string spellMessage(StringRef message, MLIRContext *context) {
  auto [texts, extents] = splitMessage(message, context);
  std::string spelled = texts[0];
  for (auto [extent, text] : llvm::zip(extents, llvm::drop_begin(texts))) {
    int terms = kMaxFormulaTerms;
    auto [least, most] = extent.range();
    spelled += isShort(extent.toIndex(context), terms)
                   ? extent.str()
                   : std::to_string(least) + ".." + std::to_string(most);
    spelled += text;
  }
  return spelled;
}

} // namespace pumice
