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

BlockArgument findInput(func::FuncOp function, StringRef name) {
  SmallVector<StringRef> names = portNames(function.getArgAttrsAttr());
  const StringRef *found = llvm::find(names, name);
  return found == names.end() ? BlockArgument() : function.getArgument(found - names.begin());
}

OpOperand *findOutput(func::FuncOp function, StringRef name) {
  SmallVector<StringRef> names = portNames(function.getResAttrsAttr());
  const StringRef *found = llvm::find(names, name);
  return found == names.end()
             ? nullptr
             : &function.front().getTerminator()->getOpOperand(found - names.begin());
}

OpOperand *findNext(BlockArgument input) {
  auto function = cast<func::FuncOp>(input.getOwner()->getParentOp());
  auto output = function.getArgAttrOfType<StringAttr>(input.getArgNumber(), kNext);
  return output && !output.empty() ? findOutput(function, output) : nullptr;
}

SmallVector<func::FuncOp> specializationsOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                                [](func::FuncOp function) { return function->hasAttr(kGuard); });
}

std::optional<int64_t> findOpenAxis(Value tensor) {
  for (auto [axis, extent] : llvm::enumerate(extentsOf(tensor)))
    if (!extent.isFixed())
      return axis;
  return std::nullopt;
}

// It is the innermost of the axes that do not grow.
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
