// What the passes for state ask of a function and its tensors.

#ifndef PUMICE_LIB_STATE_QUERIES_H
#define PUMICE_LIB_STATE_QUERIES_H

#include "pumice/State/State.h"

namespace pumice::graph {

/// On an argument that is to be a state, the name of the result that is its next value. It is
/// empty if the function only reads the state.
constexpr StringLiteral kNext = "graph.next";

/// Given the attributes of a function's arguments, or of its results.
SmallVector<StringRef> portNames(ArrayAttr ports);

/// These two return null if the function has no port of that name.
BlockArgument findInput(func::FuncOp function, StringRef name);
OpOperand *findOutput(func::FuncOp function, StringRef name);

/// The operand of the function's return that is an argument's next value. Null if the argument is
/// no state, or one that the function only reads.
OpOperand *findNext(BlockArgument input);

/// The first axis whose extent varies.
std::optional<int64_t> findOpenAxis(Value tensor);

/// The axis along which a cache is packed, given where an append puts its rows.
int64_t packedAxisOf(Value cache, AffineMap rows);

} // namespace pumice::graph

#endif // PUMICE_LIB_STATE_QUERIES_H
