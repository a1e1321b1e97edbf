#include "pumice/Graph/IR/Attributes.h"

namespace pumice::graph {
namespace {

constexpr StringLiteral kRole = "graph.role";

} // namespace

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() == kRole && !isa<RoleAttr>(attribute.getValue()))
    return op->emitOpError() << "needs a role as its " << kRole;
  return success();
}

std::optional<Role> roleOf(Operation *op) {
  auto role = cast_if_present<RoleAttr>(op->getDiscardableAttr(kRole));
  return role ? std::optional(role.getValue()) : std::nullopt;
}

void setRole(Operation *op, std::optional<Role> role) {
  if (role)
    op->setDiscardableAttr(kRole, RoleAttr::get(op->getContext(), *role));
  else
    op->removeDiscardableAttr(kRole);
}

Location keptInFp32(Location location) {
  MLIRContext *context = location.getContext();
  return FusedLoc::get(context, {location}, TypeAttr::get(Float32Type::get(context)));
}

bool isKeptInFp32(Location location) {
  return !!location->findInstanceOf<FusedLocWith<TypeAttr>>();
}

bool isWide(Value tensor) {
  if (auto weight = tensor.getDefiningOp<WeightOp>())
    return weight.getWide();
  auto group = tensor.getDefiningOp<GroupOp>();
  return group && group.getWideAttr() &&
         group.getWideAttr()[cast<OpResult>(tensor).getResultNumber()];
}

void markWide(Value tensor) {
  if (auto weight = tensor.getDefiningOp<WeightOp>())
    return weight.setWide(true);
  auto group = cast<GroupOp>(tensor.getDefiningOp());
  group.setWide(llvm::map_to_vector(
      group.getResults(), [&](Value result) { return result == tensor || isWide(result); }));
}

} // namespace pumice::graph
