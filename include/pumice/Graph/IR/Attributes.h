// The attributes that the graph dialect puts on any of its computations. The dialect's verifier
// refuses one that is misspelled or has the wrong type.

#ifndef PUMICE_GRAPH_IR_ATTRIBUTES_H
#define PUMICE_GRAPH_IR_ATTRIBUTES_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// Returns the role that fusion gave an op inside a group. GroupEnums.td describes the roles.
std::optional<Role> roleOf(Operation *op);
void setRole(Operation *op, std::optional<Role> role);

/// Marks the ops at a location as ones whose tensors are not to be stored in fp16. In a location,
/// the mark outlasts rewrites and fusion.
Location keptInFp32(Location location);
bool isKeptInFp32(Location location);

/// Whether a group's result or a weight is marked as unsafe in f16.
bool isWide(Value tensor);
void markWide(Value tensor);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_ATTRIBUTES_H
