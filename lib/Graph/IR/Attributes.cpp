#include "pumice/Graph/IR/Attributes.h"

#include "pumice/Graph/IR/AttributeNames.h"

namespace pumice::graph {
namespace {

void setFlag(Operation *op, StringRef name, bool isSet) {
  if (isSet)
    op->setDiscardableAttr(name, UnitAttr::get(op->getContext()));
  else
    op->removeDiscardableAttr(name);
}

} // namespace

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  std::optional<bool> hasItsType = llvm::StringSwitch<std::optional<bool>>(attribute.getName())
                                       .Case(kSymbols, isa<ArrayAttr>(value))
                                       .Case(kOnnxOpset, isa<IntegerAttr>(value))
                                       .Cases(kLength, kGuard, isa<AffineMapAttr>(value))
                                       .Case(kRepeats, isa<AffineMapAttr>(value))
                                       .Case(kSchedule, true)
                                       .Case(kStates, isa<DictionaryAttr>(value))
                                       .Case(kSplitDispatch, isa<DenseI64ArrayAttr>(value))
                                       .Case(kRole, isa<RoleAttr>(value))
                                       .Cases(kKeepFp32, kOneKernel, isa<UnitAttr>(value))
                                       .Case(kIfInfinite, isa<StringAttr>(value))
                                       .Case(kBlockDots, isa<IntegerAttr>(value))
                                       .Default(std::nullopt);
  if (!hasItsType)
    return op->emitOpError() << "has the unknown attribute " << attribute.getName();
  if (!*hasItsType)
    return op->emitOpError() << "has an attribute " << attribute.getName() << " of the wrong type";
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

void setKeepsFp32(Operation *op, bool keeps) { setFlag(op, kKeepFp32, keeps); }

bool isInOneKernel(Operation *op) { return !!op->getDiscardableAttr(kOneKernel); }

void setInOneKernel(Operation *op, bool isIn) { setFlag(op, kOneKernel, isIn); }

void Origin::applyTo(Operation *op) const {
  op->setLoc(location);
  setKeepsFp32(op, keepsFp32);
  setInOneKernel(op, isInOneKernel);
}

Origin originOf(Operation *op) { return {op->getLoc(), keepsFp32(op), isInOneKernel(op)}; }

Origin originOfTensor(Value tensor) {
  return tensor.getDefiningOp() ? originOf(tensor.getDefiningOp()) : Origin{tensor.getLoc()};
}

Origin mergeOrigins(ArrayRef<Operation *> ops) {
  auto locations = llvm::map_to_vector(ops, [](Operation *op) { return op->getLoc(); });
  return {FusedLoc::get(ops.front()->getContext(), locations), llvm::any_of(ops, keepsFp32),
          llvm::all_of(ops, isInOneKernel)};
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
