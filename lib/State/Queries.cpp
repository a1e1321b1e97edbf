#include "Queries.h"

#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {

SmallVector<StringRef> portNames(ArrayAttr ports) {
  SmallVector<StringRef> names;
  for (Attribute facts : ports ? ports.getValue() : ArrayRef<Attribute>()) {
    auto name = cast<DictionaryAttr>(facts).getAs<StringAttr>(kPortName);
    names.push_back(name ? name.getValue() : "");
  }
  return names;
}

OpOperand *findNext(BlockArgument input) {
  auto function = cast<func::FuncOp>(input.getOwner()->getParentOp());
  auto output = function.getArgAttrOfType<StringAttr>(input.getArgNumber(), kNext);
  if (!output)
    return nullptr;
  SmallVector<StringRef> names = portNames(function.getResAttrsAttr());
  const StringRef *found = llvm::find(names, output.getValue());
  return found == names.end()
             ? nullptr
             : &function.front().getTerminator()->getOpOperand(found - names.begin());
}

std::optional<int64_t> findOpenAxis(Value tensor) {
  for (auto [axis, extent] : llvm::enumerate(extentsOf(tensor)))
    if (!extent.isFixed())
      return axis;
  return std::nullopt;
}

// The innermost of the axes that do not grow.
int64_t packedAxisOf(Value cache, AffineMap rows) {
  Shape shape(shapeOf(cache));
  int64_t last = 0;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (hasSymbols(AffineMapAttr::get(rows.getSliceMap(axis, 1))))
      extent = 0;
    else
      last = static_cast<int64_t>(axis);
  }
  return *llvm::max_element(shape) > 1 ? innermostAxis(shape) : last;
}

} // namespace pumice::graph
