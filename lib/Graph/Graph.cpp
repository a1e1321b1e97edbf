#include "pumice/Graph/Graph.h"

#include "pumice/Graph/GraphDialect.cpp.inc"
#include "pumice/Graph/GraphEnums.cpp.inc"
#include "pumice/Graph/GraphInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Graph/GraphAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "pumice/Graph/GraphOps.cpp.inc"

namespace pumice::graph {

void GraphDialect::initialize() {
  addAttributes<LayoutAttr, ExtentsAttr, SymbolAttr>();
  addOperations<
#define GET_OP_LIST
#include "pumice/Graph/GraphOps.cpp.inc"
      >();
}

Value WeightOp::getRoot() { return getBody()->getTerminator()->getOperand(0); }
Value GroupOp::getRoot() { return getBody()->getTerminator()->getOperand(0); }

func::FuncOp getModel(ModuleOp module) { return module.lookupSymbol<func::FuncOp>("main"); }

SmallVector<func::FuncOp> graphsOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return !function.isExternal() && !function->hasAttr("kernel.launch");
  });
}

TypedAttr literalOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  auto splat = constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  return splat ? cast<TypedAttr>(splat.getSplatValue<Attribute>()) : TypedAttr();
}

int64_t innermostAxis(ArrayRef<int64_t> shape) {
  for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(shape))))
    if (shape[axis] > 1)
      return axis;
  return std::ssize(shape) - 1;
}

SmallVector<StringRef> nodeNames(Location location) {
  SmallVector<StringRef> names;
  location->walk([&](Location part) {
    auto node = dyn_cast<NameLoc>(part);
    if (node && !llvm::is_contained(names, node.getName().getValue()))
      names.push_back(node.getName());
    return WalkResult::advance();
  });
  return names;
}

Location keptInFp32(Location location) {
  MLIRContext *context = location.getContext();
  return FusedLoc::get(context, {location}, TypeAttr::get(Float32Type::get(context)));
}

bool isKeptInFp32(Location location) {
  return !!location->findInstanceOf<FusedLocWith<TypeAttr>>();
}

} // namespace pumice::graph
