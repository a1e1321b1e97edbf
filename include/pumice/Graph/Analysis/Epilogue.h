// The element-wise ops that can run in the kernel of a convolution or a matrix product.

#ifndef PUMICE_GRAPH_ANALYSIS_EPILOGUE_H
#define PUMICE_GRAPH_ANALYSIS_EPILOGUE_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

inline bool isSameShapeMap(Operation *user, Value operand) {
  return isa<MapOp>(user) && extentsOf(user->getResult(0)) == extentsOf(operand);
}

/// An op and the element-wise ops after it, up to the last through which all its uses pass.
struct Epilogue {
  /// With `gates`, it may go on through the halves of a matrix product. That stores half
  /// texels, which only a buffer takes.
  explicit Epilogue(Operation *first, bool gates = false);

  Value result() const { return ops.back()->getResult(0); }

  /// In the order of the block.
  SmallVector<Operation *> ops;
  /// Those through which all uses pass.
  SmallVector<Operation *> ends;
};

/// Of a view that takes every other column, the first column: 0 or 1. A gate, such as
/// silu(x[::2]) * x[1::2], then finds both its operands in one texel of the product.
std::optional<int64_t> parityOf(Operation *view);

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_EPILOGUE_H
