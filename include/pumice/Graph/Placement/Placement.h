// The rules by which tensors get their layouts, shared by activations and weights.

#ifndef PUMICE_GRAPH_PLACEMENT_PLACEMENT_H
#define PUMICE_GRAPH_PLACEMENT_PLACEMENT_H

#include "pumice/Graph/IR/Attributes.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Options.h"

namespace pumice::graph {

/// Returns the type in which tensors between kernels store elements of the type `logical`.
Type storageType(Type logical, Precision precision);

/// Returns the storage type of a tensor that a group produces or reads. It stays f32 where f16
/// would overflow or round integers, or where the user asked for that.
Type storageType(Value tensor, Precision precision);

/// Whether no tensor will be an image, on this GPU or on the one that the CPU stands in for.
bool usesBuffers(const CompileOptions &options);

/// Returns the first kind of image that a packed buffer layout fits. It returns the buffer if none
/// fits, or if the options ask for buffers.
Layout place(const Layout &buffer, const CompileOptions &options, bool isFilter = false);

/// Returns the operand that a group's block argument stands for, or null for any other value.
Value outerValue(Value value);

/// The same if that operand is a constant, and otherwise null.
inline Value outerConstant(Value value) {
  Value outer = outerValue(value);
  return outer && isConstant(outer) ? outer : Value();
}

/// Returns the axis along which a value inside a group is cheapest to compute four at a time.
int64_t contiguousAxis(Value value);

/// Returns the axis along which the group's kernel computes vec4s of its result, or -1 for a
/// scalar.
int64_t componentAxis(GroupOp group);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_PLACEMENT_PLACEMENT_H
