#include "pumice/Graph/IR/Attributes.h"

namespace pumice::graph {
namespace {

constexpr StringLiteral kRole = "graph.role", kKeepFp32 = "graph.keep_fp32";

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

bool keepsFp32(Operation *op) { return !!op->getDiscardableAttr(kKeepFp32); }

void setKeepsFp32(Operation *op, bool keeps) {
  if (keeps)
    op->setDiscardableAttr(kKeepFp32, UnitAttr::get(op->getContext()));
  else
    op->removeDiscardableAttr(kKeepFp32);
}

void Origin::applyTo(Operation *op) const {
  op->setLoc(location);
  setKeepsFp32(op, keepsFp32);
}

Origin originOf(Operation *op) { return {op->getLoc(), keepsFp32(op)}; }

Origin originOfTensor(Value tensor) {
  return tensor.getDefiningOp() ? originOf(tensor.getDefiningOp()) : Origin{tensor.getLoc()};
}

Origin mergeOrigins(ArrayRef<Operation *> ops) {
  auto locations = llvm::map_to_vector(ops, [](Operation *op) { return op->getLoc(); });
  return {FusedLoc::get(ops.front()->getContext(), locations), llvm::any_of(ops, keepsFp32)};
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
