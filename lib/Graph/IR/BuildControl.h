// What the builders of branches and of loops share. An arm or a body becomes a function of its own,
// whose arguments are what it uses from outside.

#ifndef PUMICE_LIB_GRAPH_IR_BUILDCONTROL_H
#define PUMICE_LIB_GRAPH_IR_BUILDCONTROL_H

#include "pumice/Graph/IR/Builder.h"

namespace pumice::graph::control {

[[noreturn]] void unsupported(const Twine &what);

/// An ONNX sequence is a value, but no tensor.
inline bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

/// Returns the number of a variable's symbol.
int64_t numberOf(const Extent &variable, MLIRContext *context);

/// Returns the value of a tensor of one integer or boolean, unless it depends on data.
std::optional<Extent> knownValue(Value scalar);

void assign(Builder &g, const Extent &variable, const Extent &value);
/// Reads the scalar back if it depends on data.
void assign(Builder &g, const Extent &variable, Value scalar);

/// Adds an empty function at the end of the module.
func::FuncOp addFunction(Builder &g, StringRef role, TypeRange arguments = {});
/// Erases a function, and all that were added after it. Those belong to its branches and loops.
void discard(func::FuncOp function);

template <typename Build>
auto buildIn(Builder &g, func::FuncOp function, Build build) {
  OpBuilder::InsertionGuard guard(g.getRewriter());
  g.getRewriter().setInsertionPointToEnd(&function.front());
  return build();
}

/// Ends the function with a return of the results, and erases the ops that those do not need.
void finish(Builder &g, func::FuncOp function, ArrayRef<Value> results);

/// Turns the outer values that any of the functions uses into further arguments of all of them, and
/// returns those values. Constants and iotas are copied in instead.
Values capture(ArrayRef<func::FuncOp> functions);

/// Returns the op's results, with a constant for each empty one, so that its readers can fold.
Values resultsOf(Builder &g, Operation *op);

} // namespace pumice::graph::control

#endif // PUMICE_LIB_GRAPH_IR_BUILDCONTROL_H
