// What the passes for state ask of a function and its tensors.

#ifndef PUMICE_LIB_STATE_QUERIES_H
#define PUMICE_LIB_STATE_QUERIES_H

#include "pumice/State/State.h"

namespace pumice::graph {

/// On an argument that is to be a state, the name of the result that is its next value. It is
/// empty if the function only reads the state.
constexpr StringLiteral kNext = "graph.next";

/// On an argument that is to be a state, StateFacts::capacities.
constexpr StringLiteral kCapacities = "graph.capacities";

/// Given the attributes of a function's arguments, or of its results.
SmallVector<StringRef> portNames(ArrayAttr ports);

/// These two return null if the function has no port of that name.
BlockArgument findInput(func::FuncOp function, StringRef name);
OpOperand *findOutput(func::FuncOp function, StringRef name);

/// The operand of the function's return that is an argument's next value. Null if the argument is
/// no state, or one that the function only reads.
OpOperand *findNext(BlockArgument input);

Shape capacitiesOf(BlockArgument state);
/// Returns the axis of a state's length, if it has exactly one.
std::optional<int64_t> findLengthAxis(BlockArgument state);

/// Returns the value behind any copies. Exporters leave those around a concatenation.
Value skipCopies(Value value);

/// Returns the new rows, in pieces, if the state's next value is itself followed by those. The list
/// is empty for any other state.
SmallVector<Value> findAppended(BlockArgument state);

/// Returns how many of a cache's rows before the new ones the function reads at most, or nothing
/// if it may read all.
std::optional<int64_t> findWindow(BlockArgument cache);

/// The axis along which a cache is packed, given where an append puts its rows.
int64_t packedAxisOf(Value cache, AffineMap rows);

} // namespace pumice::graph

#endif // PUMICE_LIB_STATE_QUERIES_H
