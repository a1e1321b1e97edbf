// Predicates and matchers that several passes share.

#ifndef PUMICE_GRAPH_ANALYSIS_MATCHING_H
#define PUMICE_GRAPH_ANALYSIS_MATCHING_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

inline bool isFloat(Value value) { return isa<FloatType>(elementTypeOf(value)); }

/// Returns the op that computes the value if it applies this function, and otherwise null.
inline MapOp mapOf(Value value, Function function) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getFunction() == function ? map : nullptr;
}

inline Value skipFloatCasts(Value value) {
  MapOp cast = mapOf(value, Function::Cast);
  return cast && isFloat(cast.getOperand(0)) ? skipFloatCasts(cast.getOperand(0)) : value;
}

/// Whether the value is a cast from f16 or bf16 to f32.
inline bool widensFloats(Value value) {
  MapOp cast = mapOf(value, Function::Cast);
  return cast && elementTypeOf(cast).isF32() &&
         isa<Float16Type, BFloat16Type>(elementTypeOf(cast.getOperand(0)));
}

/// Returns the op that has the value's only use, if that is an `Op`, and otherwise null.
template <typename Op>
Op onlyUserOf(Value value) {
  return value.hasOneUse() ? dyn_cast<Op>(*value.user_begin()) : Op();
}

/// Returns the end of the chain of ops after `value` that each pass the test, and have the only use
/// of the one before.
inline Value skipOnlyUsers(Value value, function_ref<bool(Operation *)> passes) {
  while (value.hasOneUse() && passes(*value.user_begin()))
    value = value.user_begin()->getResult(0);
  return value;
}

inline bool isLiteral(Value value, double number) {
  return literalOf(value) == scalarAttr(elementTypeOf(value), number);
}

inline SmallVector<Operation *> anchorsIn(Block &block) {
  return llvm::filter_to_vector(llvm::make_pointer_range(block), isAnchor);
}

/// Returns the N axis of an anchor's result: a convolution's output channels, or a matmul's
/// columns.
inline int64_t columnAxisOf(Operation *anchor) {
  return isa<MatMulOp>(anchor) ? rankOf(anchor->getResult(0)) - 1 : 1;
}

/// Whether a tensor that broadcasts to an anchor's result varies only from column to column.
inline bool isPerColumn(Value tensor, Operation *anchor) {
  int64_t axis = columnAxisOf(anchor) - (rankOf(anchor->getResult(0)) - rankOf(tensor));
  return sizeOf(tensor) == (axis >= 0 ? shapeOf(tensor)[axis] : 1);
}

/// Whether the value is a view that adds no padding.
inline bool isUnpaddedView(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  return view ? !view.define().accesses[0].fill : isView(value.getDefiningOp());
}

} // namespace pumice::graph

#endif // PUMICE_GRAPH_ANALYSIS_MATCHING_H
