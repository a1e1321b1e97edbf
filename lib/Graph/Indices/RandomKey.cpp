#include "pumice/Graph/Indices/RandomKey.h"

namespace pumice::graph {
namespace {

constexpr std::array<StringLiteral, 2> kNames = {"#key0", "#key1"};

} // namespace

Index keyVariable(MLIRContext *context, uint8_t word) {
  for (Index variable : allVariables(context))
    if (keyWordOf(lookUpSymbol(variable)) == word)
      return variable;
  // An index must stay clear of the largest i32.
  return addVariable(context, {0, (1 << 30) - 1}, kNames[word]).toIndex(context);
}

std::optional<uint8_t> keyWordOf(SymbolAttr symbol) {
  for (auto [word, name] : llvm::enumerate(kNames))
    if (symbol.getName() && symbol.getName().getValue() == name)
      return word;
  return std::nullopt;
}

} // namespace pumice::graph
