// The element-wise ops that can run in the kernel of a convolution or a matrix product.

#ifndef PUMICE_GRAPH_ANALYSIS_EPILOGUE_H
#define PUMICE_GRAPH_ANALYSIS_EPILOGUE_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

inline bool isSameShapeMap(Operation *user, Value operand) {
  return isa<MapOp>(user) && extentsOf(user->getResult(0)) == extentsOf(operand);
}

/// An op and the element-wise ops after it, up to the last that post-dominates it. In x *
/// sigmoid(x), for example, an epilogue can end at x or at the multiplication, but not at the
/// sigmoid.
struct Epilogue {
  /// With `gates`, the epilogue may go on through the even and odd columns of a matmul. A gate
  /// stores two elements at a time, which a buffer allows and an image does not.
  explicit Epilogue(Operation *first, bool gates = false);

  Value result() const { return ops.back()->getResult(0); }

  /// The ops, in program order.
  SmallVector<Operation *> ops;
  /// The ops at which the epilogue could end, because all uses of earlier ones pass through them.
  SmallVector<Operation *> ends;
};

/// If the view takes every other column, returns its first column: 0 or 1. A gate such as
/// silu(x[::2]) * x[1::2] then finds both operands in one vec4 of the matmul.
std::optional<int64_t> parityOf(Operation *view);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_EPILOGUE_H
