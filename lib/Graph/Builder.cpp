#include "pumice/Graph/Builder.h"
#include "pumice/Graph/Constants.h"

namespace pumice::graph {
namespace {

/// A concatenation of more tensors is nested, so that fusion can cut it to fit a kernel's bindings.
constexpr size_t kMaxConcatInputs = 3;

Shape broadcastOrRefuse(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  if (std::optional<Shape> shape = broadcastShapes(a, b))
    return *shape;
  throw Refusal{"the shapes " + toString(a) + " and " + toString(b) + " do not broadcast"};
}

Shape slidingShape(Value input, int64_t channels, const Window &window) {
  Shape shape = {shapeOf(input)[0], channels};
  shape.append(window.result);
  return shape;
}

} // namespace

void checkShape(ArrayRef<int64_t> shape) {
  uint64_t elements = 1;
  for (int64_t extent : shape) {
    if (extent < 0)
      throw Refusal{"the shape " + toString(shape) + " has a negative extent"};
    elements = llvm::SaturatingMultiply<uint64_t>(elements, std::max<int64_t>(extent, 1));
  }
  if (elements > kMaxElements)
    throw Refusal{"a tensor of the shape " + toString(shape) + " has more than " +
                      std::to_string(kMaxElements) + " elements",
                  /*unsupported=*/true};
}

template <typename Op, typename... Arguments>
Tensor Builder::create(ArrayRef<int64_t> shape, Type type, Arguments &&...arguments) {
  checkShape(shape);
  auto op = rewriter.create<Op>(location, RankedTensorType::get(shape, type),
                                std::forward<Arguments>(arguments)...);
  std::string complaint;
  {
    ScopedDiagnosticHandler handler(getContext(), [&](Diagnostic &diagnostic) {
      complaint = diagnostic.str();
      return success();
    });
    if (succeeded(op.verify()))
      return wrap(foldIfConstant(rewriter, op));
  }
  rewriter.eraseOp(op);
  throw Refusal{complaint};
}

Tensor Builder::constant(ElementsAttr value) {
  return wrap(rewriter.create<ConstantOp>(location, value));
}

Tensor Builder::scalar(Type type, double value) {
  return constant(DenseElementsAttr::get(RankedTensorType::get({}, type), scalarAttr(type, value)));
}

Tensor Builder::integers(ArrayRef<int64_t> values) {
  return constant(rewriter.getI64TensorAttr(values));
}

Tensor Builder::map(Function function, ArrayRef<Value> inputs) {
  Shape shape;
  for (Value input : inputs)
    shape = broadcastOrRefuse(shape, shapeOf(input));
  bool compares =
      llvm::is_contained({Function::Equal, Function::Less, Function::LessEqual}, function);
  return create<MapOp>(shape, compares ? rewriter.getI1Type() : elementTypeOf(inputs.back()),
                       function, inputs);
}

Tensor Builder::cast(Value input, Type type) {
  if (elementTypeOf(input) == type)
    return wrap(input);
  return create<MapOp>(shapeOf(input), type, Function::Cast, input);
}

Tensor Builder::reshape(Value input, ArrayRef<int64_t> shape) {
  if (auto inner = input.getDefiningOp<ReshapeOp>())
    input = inner.getInput();
  if (shapeOf(input) == shape)
    return wrap(input);
  return create<ReshapeOp>(shape, elementTypeOf(input), input);
}

Tensor Builder::broadcast(Value input, ArrayRef<int64_t> shape) {
  Shape result = broadcastOrRefuse(shapeOf(input), shape);
  if (shapeOf(input).equals(result))
    return wrap(input);
  return create<BroadcastOp>(result, elementTypeOf(input), input);
}

Tensor Builder::transpose(Value input, ArrayRef<int64_t> order) {
  if (llvm::equal(order, llvm::seq(rankOf(input))))
    return wrap(input);
  Shape shape = llvm::map_to_vector(order, [&](int64_t axis) { return shapeOf(input)[axis]; });
  return create<TransposeOp>(shape, elementTypeOf(input), input, order);
}

Tensor Builder::slice(Value input, ArrayRef<int64_t> starts, ArrayRef<int64_t> steps,
                      ArrayRef<int64_t> shape) {
  if (shapeOf(input) == shape && steps.equals(Shape(steps.size(), 1)))
    return wrap(input);
  return create<SliceOp>(shape, elementTypeOf(input), input, starts, steps);
}

Tensor Builder::pad(Value input, ArrayRef<int64_t> before, ArrayRef<int64_t> after,
                    TypedAttr fill) {
  Shape shape(shapeOf(input));
  for (auto [extent, first, last] : llvm::zip_equal(shape, before, after))
    extent += first + last;
  return create<PadOp>(shape, elementTypeOf(input), input, before, fill);
}

Tensor Builder::concat(ArrayRef<Value> inputs, int64_t axis) {
  if (inputs.size() == 1)
    return wrap(inputs[0]);
  if (inputs.size() > kMaxConcatInputs) {
    size_t half = inputs.size() / 2;
    return concat({concat(inputs.take_front(half), axis), concat(inputs.drop_front(half), axis)},
                  axis);
  }
  Shape shape(shapeOf(inputs[0]));
  for (Value input : inputs.drop_front())
    shape[axis] += axis < rankOf(input) ? shapeOf(input)[axis] : 0;
  return create<ConcatOp>(shape, elementTypeOf(inputs[0]), inputs, axis);
}

Tensor Builder::gather(Value input, Value indices, int64_t axis) {
  Shape shape(shapeOf(input).take_front(axis));
  llvm::append_range(shape, shapeOf(indices));
  llvm::append_range(shape, shapeOf(input).drop_front(axis + 1));
  return create<GatherOp>(shape, elementTypeOf(input), input, indices, axis);
}

Tensor Builder::reduce(Function combiner, Value input, ArrayRef<int64_t> axes) {
  Shape shape(shapeOf(input)), reduced;
  for (int64_t axis : llvm::seq(rankOf(input)))
    if (llvm::is_contained(axes, axis) && std::exchange(shape[axis], 1) != 1)
      reduced.push_back(axis);
  if (reduced.empty())
    return wrap(input);
  return create<ReduceOp>(shape, elementTypeOf(input), combiner, input, reduced);
}

Tensor Builder::pool(Function combiner, Value input, const Window &window) {
  return create<PoolOp>(slidingShape(input, shapeOf(input)[1], window), elementTypeOf(input),
                        combiner, input, window.extents, window.strides, window.dilations,
                        window.before);
}

Tensor Builder::conv(Value input, Value filter, const Window &window) {
  return create<ConvOp>(slidingShape(input, shapeOf(filter)[0], window), elementTypeOf(input),
                        input, filter, window.strides, window.dilations, window.before);
}

Tensor Builder::matmul(Value lhs, Value rhs) {
  Shape shape = broadcastOrRefuse(shapeOf(lhs).drop_back(2), shapeOf(rhs).drop_back(2));
  shape.append({shapeOf(lhs).end()[-2], shapeOf(rhs).back()});
  return create<MatMulOp>(shape, elementTypeOf(lhs), lhs, rhs);
}

Tensor apply(Function function, ArrayRef<Operand> operands) {
  auto isTensor = [](const Operand &operand) { return std::holds_alternative<Tensor>(operand); };
  auto like = std::get<Tensor>(*llvm::find_if(llvm::reverse(operands), isTensor));
  Builder &builder = like.getBuilder();
  SmallVector<Value> inputs;
  for (const Operand &operand : operands)
    inputs.push_back(isTensor(operand)
                         ? std::get<Tensor>(operand)
                         : builder.scalar(elementTypeOf(like), std::get<double>(operand)));
  return builder.map(function, inputs);
}

} // namespace pumice::graph
