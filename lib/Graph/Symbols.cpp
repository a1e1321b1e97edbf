#include "pumice/Graph/Symbols.h"

namespace pumice::graph {
namespace {

constexpr StringLiteral kSymbols = "graph.symbols";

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
  // Text is verified as it is parsed, before its table is loaded.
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
  Extents extents;
  for (Index index : map.getResults())
    extents.emplace_back(index);
  return extents;
}

AffineMap toMap(int64_t axes, ArrayRef<Index> coordinates, MLIRContext *context) {
  unsigned symbols = 0;
  for (Index coordinate : coordinates)
    coordinate.walk([&](Index part) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
        symbols = std::max(symbols, symbol.getPosition() + 1);
    });
  return AffineMap::get(axes, symbols, coordinates, context);
}

} // namespace pumice::graph
