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
  addAttributes<LayoutAttr>();
  addOperations<
#define GET_OP_LIST
#include "pumice/Graph/GraphOps.cpp.inc"
      >();
}

Value WeightOp::getRoot() { return getBody()->getTerminator()->getOperand(0); }
Value GroupOp::getRoot() { return getBody()->getTerminator()->getOperand(0); }

func::FuncOp getModel(ModuleOp module) { return module.lookupSymbol<func::FuncOp>("main"); }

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

} // namespace pumice::graph
