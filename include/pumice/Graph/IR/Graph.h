// The graph dialect. GraphOps.td describes its ops.

#ifndef PUMICE_GRAPH_IR_GRAPH_H
#define PUMICE_GRAPH_IR_GRAPH_H

#include "pumice/Graph/IR/Definition.h"

#include "pumice/Graph/IR/GraphAttrInterfaces.h.inc"
#include "pumice/Graph/IR/GraphDialect.h.inc"
#include "pumice/Graph/IR/GraphInterfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Graph/IR/GraphAttrs.h.inc"
#define GET_OP_CLASSES
#include "pumice/Graph/IR/GraphOps.h.inc"

namespace pumice::graph {

/// Names an argument or a result of the model's function.
constexpr StringLiteral kPortName = "graph.name";

/// On an argument or a result that isolate-ports has flattened, the type that the caller sees. It
/// has the same elements in row-major order.
constexpr StringLiteral kPortType = "graph.port";

/// Marks an input or an output of i64 whose elements the caller sees as float64.
constexpr StringLiteral kPortHoldsDoubles = "graph.float64";

/// The most elements in one tensor: kernels compute addresses in 32 bits.
constexpr int64_t kMaxElements = std::numeric_limits<int32_t>::max();

/// The largest finite f16.
constexpr float kLargestHalf = 65504;
/// Devices may take an f16 that is smaller than this for 0.
constexpr float kLeastNormalHalf = 0x1p-14;

/// Returns the function `main`, which is the model.
func::FuncOp getModel(ModuleOp module);

/// Returns the attribute that makes a function a kernel, or null if it is not one.
Launcher launcherOf(func::FuncOp function);

/// Returns the functions of graph ops: the model, and the bodies of its branches and loops.
SmallVector<func::FuncOp> graphsOf(ModuleOp module);

/// Sets a function's type to that of its arguments and of what it returns.
void updateSignature(func::FuncOp function);

/// Erases the ops whose results nothing reads.
void eraseDeadOps(func::FuncOp function);

/// Eliminates common subexpressions, equal weights included.
void mergeEqualOps(func::FuncOp function);

/// Whether `op` hands its operands to another function, which takes them as dense buffers.
inline bool isExit(Operation *op) { return isa<func::ReturnOp, BranchOp, LoopOp>(op); }

/// Whether `op` only gives its operand's elements new coordinates.
inline bool isView(Operation *op) {
  return isa_and_present<ReshapeOp, BroadcastOp, TransposeOp, ViewOp>(op);
}

/// Whether `op` is a contraction or a pooling, which decides how its group is tiled.
inline bool isAnchor(Operation *op) { return isa_and_present<ConvOp, MatMulOp, PoolOp>(op); }

/// Whether the tensor is appended to a cache, so that its kernel will store straight into that.
inline bool isAppended(Value rows) {
  return llvm::any_of(rows.getUsers(), llvm::IsaPred<AppendOp>);
}

inline bool isConstant(Value value) {
  return isa_and_present<ConstantOp, WeightOp>(value.getDefiningOp());
}

/// Returns the value of a splat constant, or null. Kernels hold such constants as literals.
TypedAttr literalOf(Value value);

/// Returns the size of an element in memory. A boolean takes a byte.
inline int64_t elementBytes(Type element) { return ceilDiv(element.getIntOrFloatBitWidth(), 8); }

/// Returns the last axis that is longer than 1, or else the last axis. For a scalar that is -1.
int64_t innermostAxis(ArrayRef<int64_t> shape);

/// Returns the names of the model's nodes that a location stands for.
SmallVector<StringRef> nodeNames(Location location);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_GRAPH_H
