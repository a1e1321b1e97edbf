#include "pumice/Graph/Indices/Symbols.h"

#include "pumice/Graph/IR/AttributeNames.h"

namespace pumice::graph {
namespace {

SmallVector<Attribute> &tableOf(MLIRContext *context) {
  return context->getLoadedDialect<GraphDialect>()->symbols;
}

Extent append(SymbolAttr symbol) {
  SmallVector<Attribute> &table = tableOf(symbol.getContext());
  table.push_back(symbol);
  return Extent(getAffineSymbolExpr(table.size() - 1, symbol.getContext()));
}

} // namespace

Extent addVariable(MLIRContext *context, Interval range, StringRef name) {
  return append(SymbolAttr::get(context, range.min, range.max,
                                name.empty() ? nullptr : StringAttr::get(context, name), {}, {}));
}

Extent addDimension(MLIRContext *context, Interval range, StringRef name, int64_t unit) {
  if (unit == 1)
    return addVariable(context, range, name);
  return append(SymbolAttr::get(context, llvm::divideCeilSigned(range.min, unit), range.max / unit,
                                StringAttr::get(context, name), {}, {}, std::nullopt, unit)) *
         unit;
}

void redefineVariable(Index variable, Interval range, std::optional<int64_t> typical) {
  MLIRContext *context = variable.getContext();
  SymbolAttr old = lookUpSymbol(variable);
  tableOf(context)[cast<AffineSymbolExpr>(variable).getPosition()] =
      SymbolAttr::get(context, range.min, range.max, old.getName(), {}, {}, typical, old.getUnit());
}

void removeName(Index variable) {
  MLIRContext *context = variable.getContext();
  SymbolAttr old = lookUpSymbol(variable);
  tableOf(context)[cast<AffineSymbolExpr>(variable).getPosition()] = SymbolAttr::get(
      context, old.getMin(), old.getMax(), {}, {}, {}, old.getTypical(), std::nullopt);
}

Coordinates allVariables(MLIRContext *context) {
  Coordinates variables;
  for (auto [number, entry] : llvm::enumerate(tableOf(context)))
    if (auto symbol = cast<SymbolAttr>(entry); !symbol.getSmallest() && !symbol.getLargest())
      variables.push_back(getAffineSymbolExpr(number, context));
  return variables;
}

Extent findExtreme(Index a, Index b, bool isMax, Interval range) {
  MLIRContext *context = a.getContext();
  SmallVector<Attribute> &table = tableOf(context);
  SymbolAttr symbol;
  for (const Coordinates &order : {Coordinates{b, a}, Coordinates{a, b}}) {
    auto operands = AffineMapAttr::get(toMap(0, order, context));
    symbol = SymbolAttr::get(context, range.min, range.max, {}, isMax ? nullptr : operands,
                             isMax ? operands : nullptr);
    if (Attribute *known = llvm::find(table, symbol); known != table.end())
      return Extent(getAffineSymbolExpr(known - table.begin(), context));
  }
  return append(symbol);
}

SymbolAttr lookUpSymbol(Index symbol) {
  MLIRContext *context = symbol.getContext();
  size_t number = cast<AffineSymbolExpr>(symbol).getPosition();
  // The parser verifies ops before the module's symbol table is loaded, so assume the widest range.
  if (number >= tableOf(context).size())
    return SymbolAttr::get(context, 0, kMaxElements, {}, {}, {});
  return cast<SymbolAttr>(tableOf(context)[number]);
}

void collectSymbols(Attribute attribute, llvm::SetVector<Index> &symbols) {
  attribute.walk([&](AffineMapAttr map) {
    map.getValue().walkExprs([&](Index index) {
      if (isa<AffineSymbolExpr>(index))
        symbols.insert(index);
    });
  });
}

bool hasSymbols(Attribute attribute) {
  llvm::SetVector<Index> symbols;
  collectSymbols(attribute, symbols);
  return !symbols.empty();
}

Coordinates variablesOf(Attribute attribute) {
  llvm::SetVector<Index> symbols;
  collectSymbols(attribute, symbols);
  Coordinates variables;
  for (size_t next = 0; next < symbols.size(); ++next) {
    SymbolAttr symbol = lookUpSymbol(symbols[next]);
    if (symbol.getSmallest() || symbol.getLargest())
      collectSymbols(symbol, symbols);
    else
      variables.push_back(symbols[next]);
  }
  return variables;
}

bool followsFromInputs(Attribute attribute) {
  // Only the variables that come from input shapes have names.
  return llvm::all_of(variablesOf(attribute),
                      [](Index variable) { return !!lookUpSymbol(variable).getName(); });
}

AffineMapAttr renumberSymbols(AffineMapAttr attribute, ArrayRef<Index> symbols) {
  MLIRContext *context = attribute.getContext();
  auto numbered = [&](Index symbol) {
    return getAffineSymbolExpr(llvm::find(symbols, symbol) - symbols.begin(), context);
  };
  AffineMap map = attribute.getValue();
  Coordinates results = llvm::map_to_vector(
      map.getResults(), [&](Index index) { return replaceSymbols(index, numbered); });
  return AffineMapAttr::get(toMap(map.getNumDims(), results, context));
}

void loadSymbols(ModuleOp module) {
  if (auto table = module->getAttrOfType<ArrayAttr>(kSymbols))
    tableOf(module.getContext()) = llvm::filter_to_vector(table, llvm::IsaPred<SymbolAttr>);
}

void storeSymbols(ModuleOp module) {
  if (ArrayRef<Attribute> table = tableOf(module.getContext()); !table.empty())
    module->setAttr(kSymbols, ArrayAttr::get(module.getContext(), table));
}

AffineMapAttr toAttr(const Extents &extents, MLIRContext *context) {
  Coordinates indices =
      llvm::map_to_vector(extents, [&](const Extent &extent) { return extent.toIndex(context); });
  return AffineMapAttr::get(toMap(0, indices, context));
}

Extents extentsOf(AffineMap map) {
  return Extents(map.getResults().begin(), map.getResults().end());
}

AffineMap toMap(int64_t axes, ArrayRef<Index> coordinates, MLIRContext *context) {
  int64_t lastAxis = -1, lastSymbol = -1;
  getMaxDimAndSymbol<ArrayRef<Index>>(ArrayRef(&coordinates, 1), lastAxis, lastSymbol);
  return AffineMap::get(axes, lastSymbol + 1, coordinates, context);
}

} // namespace pumice::graph
