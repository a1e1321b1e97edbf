// Builds graph ops from tensors alone: it infers the result's type, verifies the op and folds it.

#ifndef PUMICE_GRAPH_BUILDER_H
#define PUMICE_GRAPH_BUILDER_H

#include "pumice/Graph/Graph.h"

namespace pumice::graph {

/// Thrown by a Builder, or by code that uses one, for operands that do not fit. It must be caught
/// before it reaches MLIR, which is built without exceptions.
struct Refusal {
  std::string message;
  /// The model is valid, but Pumice cannot compile it.
  bool unsupported = false;
};

class Builder;

/// A value that knows its builder, so that it can have operators.
class Tensor : public Value {
public:
  Tensor() = default;
  Tensor(Builder &builder, Value value) : Value(value), builder(&builder) {}

  Builder &getBuilder() const { return *builder; }

private:
  Builder *builder = nullptr;
};

struct Window {
  Shape extents, strides, dilations, before;
  /// The result's spatial extents.
  Shape result;
};

class Builder {
public:
  Builder(RewriterBase &rewriter, Location location) : rewriter(rewriter), location(location) {}

  MLIRContext *getContext() const { return rewriter.getContext(); }
  Tensor wrap(Value value) { return {*this, value}; }

  Tensor constant(ElementsAttr value);
  Tensor scalar(Type type, double value);
  Tensor integers(ArrayRef<int64_t> values);

  Tensor map(Function function, ArrayRef<Value> inputs);
  Tensor cast(Value input, Type type);

  Tensor reshape(Value input, ArrayRef<int64_t> shape);
  Tensor broadcast(Value input, ArrayRef<int64_t> shape);
  Tensor transpose(Value input, ArrayRef<int64_t> order);
  Tensor slice(Value input, ArrayRef<int64_t> starts, ArrayRef<int64_t> steps,
               ArrayRef<int64_t> shape);
  Tensor pad(Value input, ArrayRef<int64_t> before, ArrayRef<int64_t> after, TypedAttr fill);
  Tensor concat(ArrayRef<Value> inputs, int64_t axis);
  Tensor gather(Value input, Value indices, int64_t axis);

  Tensor reduce(Function combiner, Value input, ArrayRef<int64_t> axes);
  Tensor pool(Function combiner, Value input, const Window &window);
  Tensor conv(Value input, Value filter, const Window &window);
  Tensor matmul(Value lhs, Value rhs);

private:
  template <typename Op, typename... Arguments>
  Tensor create(ArrayRef<int64_t> shape, Type type, Arguments &&...arguments);

  RewriterBase &rewriter;
  Location location;
};

/// Refuses a shape that has a negative extent, or more elements than kMaxElements.
void checkShape(ArrayRef<int64_t> shape);

/// A tensor, or a number that takes the type of the tensor beside it.
using Operand = std::variant<Tensor, double>;

/// At least one operand is a tensor.
Tensor apply(Function function, ArrayRef<Operand> operands);

inline Tensor operator+(Operand a, Operand b) { return apply(Function::Add, {a, b}); }
inline Tensor operator-(Operand a, Operand b) { return apply(Function::Sub, {a, b}); }
inline Tensor operator*(Operand a, Operand b) { return apply(Function::Mul, {a, b}); }
inline Tensor operator/(Operand a, Operand b) { return apply(Function::Div, {a, b}); }
inline Tensor operator-(Tensor a) { return apply(Function::Neg, {a}); }
inline Tensor max(Operand a, Operand b) { return apply(Function::Max, {a, b}); }
inline Tensor min(Operand a, Operand b) { return apply(Function::Min, {a, b}); }
inline Tensor less(Operand a, Operand b) { return apply(Function::Less, {a, b}); }
inline Tensor sqrt(Tensor a) { return apply(Function::Sqrt, {a}); }
inline Tensor exp(Tensor a) { return apply(Function::Exp, {a}); }
inline Tensor select(Tensor condition, Operand a, Operand b) {
  return apply(Function::Select, {condition, a, b});
}

} // namespace pumice::graph

#endif // PUMICE_GRAPH_BUILDER_H
