#include "pumice/Graph/IR/Graph.h"

#include "pumice/Graph/IR/StructuralHash.h"

namespace pumice::graph {
namespace {

// A group's kind is a keyword, which an element-wise group leaves out.

ParseResult parseKind(OpAsmParser &parser, GroupKindAttr &kind) {
  StringRef word = "elementwise";
  (void)parser.parseOptionalKeyword(&word);
  std::optional<GroupKind> known = symbolizeGroupKind(word);
  if (!known)
    return parser.emitError(parser.getNameLoc()) << "'" << word << "' is no kind of group";
  kind = GroupKindAttr::get(parser.getContext(), *known);
  return success();
}

void printKind(OpAsmPrinter &printer, GroupOp group, GroupKindAttr) {
  if (group.getKind() != GroupKind::Elementwise)
    printer << ' ' << stringifyEnum(group.getKind());
}

} // namespace
} // namespace pumice::graph

#include "pumice/Graph/IR/GraphAttrInterfaces.cpp.inc"
#include "pumice/Graph/IR/GraphDialect.cpp.inc"
#include "pumice/Graph/IR/GraphEnums.cpp.inc"
#include "pumice/Graph/IR/GraphInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Graph/IR/GraphAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "pumice/Graph/IR/GraphOps.cpp.inc"

namespace pumice::graph {

void GraphDialect::initialize() {
  addAttributes<LayoutAttr, ExtentsAttr, RoleAttr, SymbolAttr>();
  addOperations<
#define GET_OP_LIST
#include "pumice/Graph/IR/GraphOps.cpp.inc"
      >();
}

Value WeightOp::getRoot() { return getBody()->getTerminator()->getOperand(0); }
OperandRange GroupOp::getRoots() { return getBody()->getTerminator()->getOperands(); }
Value GroupOp::getRoot() { return getRoots().front(); }

func::FuncOp getModel(ModuleOp module) { return module.lookupSymbol<func::FuncOp>("main"); }

Launcher launcherOf(func::FuncOp function) {
  for (NamedAttribute attribute : function->getDiscardableAttrs())
    if (auto launcher = dyn_cast<Launcher>(attribute.getValue()))
      return launcher;
  return {};
}

SmallVector<func::FuncOp> graphsOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return !function.isExternal() && !launcherOf(function);
  });
}

void updateSignature(func::FuncOp function) {
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     function.front().getTerminator()->getOperandTypes()));
}

void eraseDeadOps(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  (void)runRegionDCE(rewriter, function->getRegions());
}

void mergeEqualOps(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  // MLIR hashes an op without its region, and would compare all pairs of weights of one type.
  StringAttr hash = rewriter.getStringAttr("graph.hash");
  for (WeightOp weight : function.getOps<WeightOp>()) {
    StructuralHash expression({.ignoresOrder = true});
    expression.add(*weight.getBody());
    weight->setDiscardableAttr(hash, expression.toAttr(function.getContext()));
  }
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  for (WeightOp weight : function.getOps<WeightOp>())
    weight->removeDiscardableAttr(hash);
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
  llvm::SmallSetVector<StringRef, 16> names;
  location->walk([&](Location part) {
    if (auto node = dyn_cast<NameLoc>(part))
      names.insert(node.getName());
    return WalkResult::advance();
  });
  return {names.begin(), names.end()};
}

} // namespace pumice::graph
