// Generators trust a group's kind and the roles of its ops, so the verifier checks them.

#include "pumice/Graph/IR/Groups.h"

namespace pumice::graph {
namespace {

/// Whether an op can have this role, or none, in a group of this kind.
bool canPlay(Operation *op, std::optional<Role> role, GroupKind kind) {
  if (!role)
    return !isAnchor(op) && !isa<ReduceOp>(op);
  switch (*role) {
  case Role::Anchor:
    return (kind == GroupKind::Contraction && isa<ConvOp, MatMulOp>(op)) ||
           (kind == GroupKind::Pooling && isa<PoolOp>(op)) ||
           (kind == GroupKind::Attention && isa<MatMulOp>(op));
  case Role::Reduction:
    return kind == GroupKind::Reduction && isa<ReduceOp>(op);
  case Role::Prologue:
    return kind == GroupKind::Contraction && isa<ConvOp, MatMulOp, ReduceOp>(op);
  case Role::Gate:
    return kind == GroupKind::Contraction && isa<ViewOp>(op);
  case Role::QueryKey:
    return kind == GroupKind::Attention && isa<MatMulOp>(op);
  case Role::Scores:
  case Role::Softmax:
  case Role::SumFloor:
  case Role::NanGuard:
    return kind == GroupKind::Attention && !isAnchor(op);
  }
  llvm_unreachable("every role has a case");
}

} // namespace

LogicalResult verifyRoles(GroupOp group) {
  GroupKind kind = group.getKind();
  for (Operation &op : group.getBody()->without_terminator())
    if (std::optional<Role> role = roleOf(&op); !canPlay(&op, role, kind))
      return op.emitOpError() << (role ? "cannot be the " + stringifyEnum(*role).str() + " of"
                                       : "needs a role in")
                              << " a group of the kind " << stringifyEnum(kind);

  auto count = [&](Role role) { return opsWithRole(group, role).size(); };
  if ((hasAnchor(group) && count(Role::Anchor) != 1) ||
      (kind == GroupKind::Reduction && count(Role::Reduction) == 0) ||
      (kind == GroupKind::Attention && count(Role::QueryKey) != 1))
    return group.emitOpError() << "lacks the roles of the kind " << stringifyEnum(kind);

  std::optional<AffineMap> map = group.getStoreMap();
  if (map ? map->getNumDims() != rankOf(group) || map->getNumResults() != rankOf(group)
          : hasGate(group))
    return group.emitOpError("needs a store map from the anchor's axes to the result's");
  return success();
}

} // namespace pumice::graph
