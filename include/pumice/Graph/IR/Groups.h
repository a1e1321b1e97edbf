// Finds and builds graph.group ops.

#ifndef PUMICE_GRAPH_IR_GROUPS_H
#define PUMICE_GRAPH_IR_GROUPS_H

#include "pumice/Graph/IR/Attributes.h"

namespace pumice::graph {

/// Returns the groups of all functions, in program order.
SmallVector<GroupOp> groupsOf(ModuleOp module);

/// Returns the ops of a group's body that have this role, in program order.
SmallVector<Operation *> opsWithRole(GroupOp group, Role role);

inline bool hasAnchor(GroupOp group) {
  return group.getKind() != GroupKind::Elementwise && group.getKind() != GroupKind::Reduction;
}

inline bool hasGate(GroupOp group) { return !opsWithRole(group, Role::Gate).empty(); }

/// The memory that a kernel stores one of its group's results in.
struct Destination {
  /// The result itself, or else the state that it is tied to.
  Value tensor;
  /// For a tied result, the map from its coordinates to those of `tensor`. Otherwise it is null.
  /// New rows of a cache, for example, have the map (row, feature) -> (row + past, feature).
  AffineMapAttr map;
};
Destination destinationOf(Value result);

/// Whether the op is a view that splits an axis of its input, as a reshape does.
bool splitsAxis(Operation *op);
int64_t countSplits(GroupOp group);

/// Checks that the roles of a group's ops and its store map agree with its kind.
LogicalResult verifyRoles(GroupOp group);

/// Returns the block argument that stands for a tensor, which becomes an input if it is none yet.
BlockArgument argumentFor(GroupOp group, Value tensor);

using Roles = llvm::SmallMapVector<Operation *, Role, 4>;

/// Builds a group from copies of `ops`, which must be in topological order, and replaces the last
/// one's result by it. Literals are copied in too. The group's operands start with `firstInputs`.
GroupOp outline(ArrayRef<Operation *> ops, GroupKind kind, const Roles &roles,
                ArrayRef<Value> firstInputs = {});

/// Builds a group that only copies a tensor. Its result has no layout yet.
GroupOp copyInGroup(OpBuilder &builder, Value source);
/// Builds a group that lays tensors of one shape end to end in a vector. Several become f32.
GroupOp flattenInGroup(OpBuilder builder, ValueRange tensors);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_GROUPS_H
