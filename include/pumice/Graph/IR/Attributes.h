// The attributes that the graph dialect puts on any of its computations. The dialect's verifier
// refuses one that is misspelled or has the wrong type.

#ifndef PUMICE_GRAPH_IR_ATTRIBUTES_H
#define PUMICE_GRAPH_IR_ATTRIBUTES_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// Returns the role that fusion gave an op inside a group. GroupEnums.td describes the roles.
std::optional<Role> roleOf(Operation *op);
void setRole(Operation *op, std::optional<Role> role);

/// Whether the operands and the result of an op, or of a group, must not be stored in fp16. The
/// user asks for that with `keep_fp32=`, and import rules do for coordinates and the like.
bool keepsFp32(Operation *op);
void setKeepsFp32(Operation *op, bool keeps = true);

/// Whether an op is fused with all of its readers that have this mark too, and with no others,
/// however much that recomputes. The ops that convert a camera frame have it.
bool isInOneKernel(Operation *op);
void setInOneKernel(Operation *op, bool isIn = true);

/// What a new op inherits from the ops that it stands for.
struct Origin {
  /// Names the model's nodes, for errors and profiles.
  Location location;
  bool keepsFp32 = false;
  bool isInOneKernel = false;

  void applyTo(Operation *op) const;

  template <typename Op, typename... Arguments>
  Op create(OpBuilder &builder, Arguments &&...arguments) const {
    auto op = builder.create<Op>(location, std::forward<Arguments>(arguments)...);
    applyTo(op);
    return op;
  }
};

Origin originOf(Operation *op);
/// Returns the origin of the op that computes the tensor, or the location of an argument.
Origin originOfTensor(Value tensor);
/// Returns the origin of an op that replaces all of `ops`. It keeps fp32 if any of them does.
Origin mergeOrigins(ArrayRef<Operation *> ops);

/// Whether a group's result or a weight is marked as unsafe in f16.
bool isWide(Value tensor);
void markWide(Value tensor);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_ATTRIBUTES_H
