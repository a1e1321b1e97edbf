// Finds and builds graph.group ops.

#ifndef PUMICE_GRAPH_IR_GROUPS_H
#define PUMICE_GRAPH_IR_GROUPS_H

#include "pumice/Graph/IR/Attributes.h"

namespace pumice::graph {

/// A view that splits an axis uses each coordinate twice, for a quotient and for a remainder. So
/// the time to compose a row of them doubles with each: 8 take 0.05 s, and 12 more than a second.
constexpr int64_t kMaxSplits = 8;

/// Those of all functions, in their order.
SmallVector<GroupOp> groupsOf(ModuleOp module);

int64_t countAnchors(GroupOp group);

bool splitsAxis(Operation *op);
int64_t countSplits(GroupOp group);

/// Makes a group of copies of the ops, which are in an order in which they can run. It takes over
/// the readers of the last. Literals are copied too, and other operands follow `firstInputs`.
GroupOp outline(ArrayRef<Operation *> ops, ArrayRef<Value> firstInputs = {});

/// A group that only copies a tensor. Its result has no layout yet.
GroupOp copyInGroup(OpBuilder &builder, Value source);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_GROUPS_H
