// Builds graph ops from tensors alone: it infers the result's type, verifies the op and folds it.
//
// Where two extents have to be equal and only a run can tell, the module checks that they are.

#ifndef PUMICE_GRAPH_IR_BUILDER_H
#define PUMICE_GRAPH_IR_BUILDER_H

#include "pumice/Graph/IR/Attributes.h"

namespace pumice::graph {

/// Thrown by a Builder, or by code that uses one, for operands that do not fit. It must be caught
/// before it reaches MLIR, which is built without exceptions.
struct Refusal {
  std::string message;
  /// The model is valid, but Pumice cannot compile it.
  bool unsupported = false;
  /// The node that was refused, once that is known. The message then starts with its operator.
  LocationAttr node = {};
};

class Builder;
class SizeFacts;

/// A value together with its builder, so that C++ operators on it can build ops.
class Tensor : public Value {
public:
  Tensor() = default;
  Tensor(Builder &builder, Value value) : Value(value), builder(&builder) {}

  Builder &getBuilder() const { return *builder; }

  Type element() const { return elementTypeOf(*this); }
  bool isFloat() const { return isa<FloatType>(element()); }
  int64_t rank() const { return rankOf(*this); }
  Extents extents() const { return extentsOf(*this); }
  /// A negative axis counts from the end.
  Extent extent(int64_t axis) const { return extents()[axis < 0 ? axis + rank() : axis]; }

private:
  Builder *builder = nullptr;
};

using Values = SmallVector<Value>;

struct Window {
  Shape extents, strides, dilations, before;
  /// The result's spatial extents.
  Extents result;
};

/// The parameters of a quantization. GraphOps.td describes them.
struct Coding {
  int64_t bits, axis;
  Shape groups;
  /// Empty if the levels are evenly spaced.
  Shape levels;
  /// 0 if the scales are not nested.
  int64_t nested = 0;
  bool hasOffsets = false;
};

/// Where a gather reads along one axis: at an index over the result's axes, or at the elements of
/// a tensor of 32- or 64-bit integers that broadcasts to the result. Those count from the end if
/// they are negative, and out of range they read some other element.
using Position = std::variant<Index, Value>;

/// The results of one iteration of a loop's body.
struct Iteration {
  /// The values for the next iteration, which may differ from this one's in their extents.
  Values carried;
  /// The loop stacks these along a new first axis.
  Values rows;
  /// A boolean that ends the loop if it is false. It may be null.
  Value proceed;
};

/// The user's bound on a loop's stacked iterations, and on the carried tensors that grow. A run
/// that passes it fails.
struct LoopLimit {
  std::optional<int64_t> size;
  /// Whether it also lowers a bound that follows from the trip count.
  bool overrides = false;
};

class Builder {
public:
  Builder(RewriterBase &rewriter, Origin origin)
      : f32(rewriter.getF32Type()), i64(rewriter.getI64Type()), i32(rewriter.getI32Type()),
        i1(rewriter.getI1Type()), rewriter(rewriter), origin(origin) {}

  const Type f32, i64, i32, i1;

  MLIRContext *getContext() const { return rewriter.getContext(); }
  RewriterBase &getRewriter() const { return rewriter; }
  Location getLocation() const { return origin.location; }
  const Origin &getOrigin() const { return origin; }
  Tensor wrap(Value value) { return {*this, value}; }

  /// Keeps the ops that are built from now on, and their operands, from being stored in fp16.
  /// Coordinates need that, as do floats that stand for integers.
  void keepFp32() { origin.keepsFp32 = true; }

  /// Lets an extent that varies broadcast in the runs in which it is 1, unless the facts rule those
  /// out. Without facts, only a fixed 1 broadcasts.
  void setFacts(SizeFacts *known) { facts = known; }

  // Constants and sizes

  Tensor constant(ElementsAttr value);
  template <typename T>
  Tensor constant(const Extents &extents, Type type, ArrayRef<T> elements) {
    return constant(DenseElementsAttr::get(tensorType(extents, type), elements));
  }
  Tensor scalar(TypedAttr value);
  Tensor scalar(Type type, double value) { return scalar(scalarAttr(type, value)); }
  /// Builds a vector of i64, such as a shape.
  Tensor integers(const Extents &values);
  /// Builds a scalar of i64.
  Tensor integer(const Extent &value);
  /// Returns the variables for a result's axes. index(), view() and gather() take expressions of
  /// these.
  Coordinates axes(int64_t rank) const { return axisVariables(getContext(), rank); }
  /// Builds a tensor of i32 or i64 whose elements are an expression of its coordinates. It takes no
  /// memory.
  Tensor index(const Extents &extents, Index element, Type type);
  /// Builds the vector 0, 1, 2 and so on.
  Tensor iota(const Extent &length, Type type) { return index({length}, axes(1)[0], type); }

  /// Returns a tensor of one integer or boolean as an extent, clamped to the range. If the value
  /// depends on data, the host waits for the device and reads it back in each run.
  Extent readSize(Value scalar, Interval range);
  /// Fails each run in which the condition is 0. If it is always 0, the model is refused.
  void require(const Extent &condition, const Twine &message);
  /// Requires every element of a boolean tensor to be true. If they depend on data, the device
  /// checks them, and a run goes on to its end before it fails.
  void requireAll(Value holds, const Twine &message);

  // Elements

  Tensor map(Function function, ArrayRef<Value> inputs);
  /// Applies any function, given the result's element type, which a conversion needs. A function of
  /// two arguments folds any number of inputs from the left.
  Tensor map(Function function, ArrayRef<Value> inputs, Type type);
  Tensor cast(Value input, Type type);
  /// Reinterprets the bits as another type of the same width.
  Tensor bitcast(Value input, Type type);
  Tensor quantize(Value values, Value scales, Value zeros, const Coding &coding);
  Tensor dequantize(Value words, Value scales, Value zeros, const Coding &coding,
                    const Extents &extents, Type type);

  // Rearranging elements. Apart from concatenations and gathers, these cost no memory and no
  // kernel.

  Tensor reshape(Value input, const Extents &extents);
  /// Broadcasts the input and `extents` against each other, as ONNX's Expand does.
  Tensor broadcast(Value input, const Extents &extents);
  Tensor transpose(Value input, ArrayRef<int64_t> order);
  /// Reads the input at coordinates that are expressions of the result's axes. Out of range it
  /// gives the fill value, or an arbitrary element without one.
  Tensor view(Value input, const Extents &extents, ArrayRef<Index> coordinates,
              TypedAttr fill = {});
  Tensor slice(Value input, int64_t axis, const Extent &start, const Extent &length,
               int64_t step = 1);
  /// Cuts an axis into runs of `length` elements, which a new axis before it counts. The last run
  /// is padded with `fill`.
  Tensor splitAxis(Value input, int64_t axis, const Extent &length, TypedAttr fill);
  /// A negative amount crops.
  Tensor pad(Value input, const Extents &before, const Extents &after, TypedAttr fill);
  Tensor concat(ArrayRef<Value> inputs, int64_t axis);
  /// Takes one position for each of the input's axes.
  Tensor gather(Value input, const Extents &extents, ArrayRef<Position> positions);
  /// Gathers along one axis, whose place the axes of `indices` take, as in numpy.take.
  Tensor take(Value input, Value indices, int64_t axis);

  // Reductions

  Tensor reduce(Function combiner, Value input, ArrayRef<int64_t> axes);
  Tensor pool(Function combiner, Value input, const Window &window);
  Tensor conv(Value input, Value filter, const Window &window);
  Tensor matmul(Value lhs, Value rhs);

  // Control flow

  /// Only the arm that the condition selects runs. Their results may differ in their extents.
  /// If one of the arms is refused, the runs that select it fail.
  Values branch(Value condition, function_ref<Values()> whenTrue, function_ref<Values()> whenFalse);
  /// Runs the body `count` times at most, and not at all if `proceed` is given and false. Gives the
  /// carried values, then the stacks. A short loop is unrolled, so the body may be built
  /// repeatedly. So is a body whose carried tensors change their extents.
  Values loop(const Extent &count, Value proceed, ArrayRef<Value> carried,
              function_ref<Iteration(const Extent &iteration, ArrayRef<Value> carried)> body,
              const LoopLimit &limit = {});

private:
  template <typename Op, typename... Arguments>
  Tensor create(const Extents &extents, Type type, Arguments &&...arguments);

  /// Requires two extents to be equal, and returns the more precise one.
  Extent unify(const Extent &a, const Extent &b, const Twine &message);
  Extents broadcastExtents(const Extents &a, const Extents &b);
  /// Gives the input's last axes these extents, which they have in every valid run. Axes that it
  /// broadcasts stay as they are.
  Value conform(Value input, const Extents &extents);

  RewriterBase &rewriter;
  Origin origin;
  SizeFacts *facts = nullptr;
};

/// Calls `rewrite` for each op of this kind, with a builder in front of it. A result that is not
/// null replaces the op. Whatever is then unused is erased.
template <typename Op>
void rewriteEach(func::FuncOp function, function_ref<Value(Builder &, Op)> rewrite) {
  IRRewriter rewriter(function.getContext());
  for (Op op : llvm::to_vector(function.getOps<Op>())) {
    rewriter.setInsertionPoint(op);
    Builder g(rewriter, originOf(op));
    if (Value replacement = rewrite(g, op))
      rewriter.replaceOp(op, replacement);
  }
  eraseDeadOps(function);
}

/// Refuses extents that are negative, or that may have more elements than kMaxElements.
void checkExtents(const Extents &extents);

/// Reshapes a vector so that it lies along `axis` of a tensor of rank `rank`, and broadcasts along
/// the other axes.
inline Tensor alongAxis(Tensor vector, int64_t axis, int64_t rank) {
  Extents extents = Extents(rank - axis, 1).with(0, vector.extents().count());
  return vector.getBuilder().reshape(vector, extents);
}

/// A tensor, or a number that takes the type of the tensor beside it.
using Operand = std::variant<Tensor, double>;

/// At least one operand is a tensor.
Tensor apply(Function function, ArrayRef<Operand> operands);

inline Tensor operator+(Operand a, Operand b) { return apply(Function::Add, {a, b}); }
inline Tensor operator-(Operand a, Operand b) { return apply(Function::Sub, {a, b}); }
inline Tensor operator*(Operand a, Operand b) { return apply(Function::Mul, {a, b}); }
/// Integers are truncated.
inline Tensor operator/(Operand a, Operand b) { return apply(Function::Div, {a, b}); }
inline Tensor operator-(Tensor a) { return apply(Function::Neg, {a}); }
/// On booleans, these are or and and.
inline Tensor max(Operand a, Operand b) { return apply(Function::Max, {a, b}); }
inline Tensor min(Operand a, Operand b) { return apply(Function::Min, {a, b}); }
inline Tensor equal(Operand a, Operand b) { return apply(Function::Equal, {a, b}); }
inline Tensor less(Operand a, Operand b) { return apply(Function::Less, {a, b}); }
inline Tensor lessEqual(Operand a, Operand b) { return apply(Function::LessEqual, {a, b}); }
inline Tensor logicalNot(Tensor a) { return equal(a, 0.0); }
inline Tensor abs(Tensor a) { return apply(Function::Abs, {a}); }
inline Tensor floor(Tensor a) { return apply(Function::Floor, {a}); }
inline Tensor round(Tensor a) { return apply(Function::Round, {a}); }
inline Tensor sqrt(Tensor a) { return apply(Function::Sqrt, {a}); }
inline Tensor exp(Tensor a) { return apply(Function::Exp, {a}); }
inline Tensor log(Tensor a) { return apply(Function::Log, {a}); }
inline Tensor select(Tensor condition, Operand a, Operand b) {
  return apply(Function::Select, {condition, a, b});
}

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_BUILDER_H
