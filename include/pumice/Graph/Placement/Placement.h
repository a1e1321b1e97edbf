// The rules by which tensors get their layouts, shared by activations and weights.

#ifndef PUMICE_GRAPH_PLACEMENT_PLACEMENT_H
#define PUMICE_GRAPH_PLACEMENT_PLACEMENT_H

#include "pumice/Graph/IR/Attributes.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Options.h"

namespace pumice::graph {

/// The type in which tensors between kernels hold elements of the type `logical`.
Type storageType(Type logical, Precision precision);

/// The same for a tensor that a group makes or reads. It keeps the model's type where fp16 would
/// overflow or round integers, or the user asked for that.
Type storageType(Value tensor, Precision precision);

/// Whether no tensor will be an image, on this GPU or on the one that the CPU stands in for.
bool usesBuffers(const CompileOptions &options);

/// Moves a packed buffer layout into the first kind of image that it fits, if the options ask for
/// images and there is one.
Layout place(const Layout &buffer, const CompileOptions &options, bool isFilter = false);

/// The tensor that a group's argument stands for, or null for any other value.
Value outerValue(Value value);

/// The axis of a value inside a group along which neighbours are cheapest to compute together.
int64_t contiguousAxis(Value value);

/// The axis of a group's result that its kernel computes a texel at a time: -1 for a scalar.
int64_t componentAxis(GroupOp group);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_PLACEMENT_PLACEMENT_H
