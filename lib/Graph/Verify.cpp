// The invariants of graph ops. Where they hold, an op's Definition is well formed.

#include "pumice/Graph/Graph.h"
#include "pumice/Graph/Layout.h"

namespace pumice::graph {
namespace {

LogicalResult require(Operation *op, bool holds, const Twine &what) {
  if (holds)
    return success();
  InFlightDiagnostic error = op->emitOpError() << "needs " << what << ", but takes (";
  return error << op->getOperandTypes() << ") to (" << op->getResultTypes() << ")";
}

bool allPositive(ArrayRef<int64_t> values) {
  return llvm::all_of(values, [](int64_t value) { return value > 0; });
}

bool broadcastsTo(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return broadcastShapes(from, to) == Shape(to);
}

bool haveElementType(ValueRange values, Type type) {
  return llvm::all_of(values, [&](Value value) { return elementTypeOf(value) == type; });
}

/// Whether the operands have the result's element type, and `fit` holds.
LogicalResult requireFit(Operation *op, bool fit, const Twine &what) {
  if (!haveElementType(op->getOperands(), elementTypeOf(op->getResult(0))))
    return require(op, false, "one element type");
  return require(op, fit, what);
}

bool sameTensor(Type a, Type b) {
  return cast<ShapedType>(a).getShape() == cast<ShapedType>(b).getShape() &&
         getElementTypeOrSelf(a) == getElementTypeOrSelf(b);
}

bool isCombiner(Function function, Type type) {
  return function == Function::Max || function == Function::Min ||
         (!type.isInteger(1) && (function == Function::Add || function == Function::Mul));
}

template <typename Op>
bool slides(Op op, ArrayRef<int64_t> window) {
  size_t axes = window.size();
  return shapeOf(op).size() == axes + 2 && rankOf(op.getInput()) == rankOf(op) &&
         shapeOf(op.getInput())[0] == shapeOf(op)[0] && op.getStrides().size() == axes &&
         op.getDilations().size() == axes && op.getBefore().size() == axes && allPositive(window) &&
         allPositive(op.getStrides()) && allPositive(op.getDilations());
}

LogicalResult verifyExpression(Operation *op) {
  Block &body = op->getRegion(0).front();
  bool computes = !body.empty() && isa<YieldOp>(body.back()) &&
                  llvm::all_of(body.without_terminator(), llvm::IsaPred<Computation, ConstantOp>);
  if (failed(require(op, computes, "a body of computations that ends in graph.yield")) ||
      failed(Layout::verify(op->getResult(0).getType(), op)))
    return failure();
  return require(op,
                 llvm::equal(op->getOperandTypes(), body.getArgumentTypes(), sameTensor) &&
                     sameTensor(body.back().getOperand(0).getType(), op->getResult(0).getType()),
                 "a body of the same signature");
}

} // namespace

LogicalResult MapOp::verify() {
  Function function = getFunction();
  if (std::ssize(getInputs()) != arityOf(function))
    return require(*this, false, Twine(arityOf(function)) + " operands");
  if (!llvm::all_of(getInputs(),
                    [&](Value in) { return broadcastsTo(shapeOf(in), shapeOf(*this)); }))
    return require(*this, false, "operands that broadcast to the result");

  Type result = elementTypeOf(*this), last = elementTypeOf(getInputs().back());
  switch (function) {
  case Function::Cast:
    return success();
  case Function::Select:
    return require(*this,
                   elementTypeOf(getOperand(0)).isInteger(1) &&
                       haveElementType(getInputs().drop_front(), result),
                   "a boolean and two choices of one type");
  case Function::Equal:
  case Function::Less:
  case Function::LessEqual:
    return require(*this,
                   result.isInteger(1) && haveElementType(getInputs(), last) &&
                       (function == Function::Equal || !last.isInteger(1)),
                   "two numbers of one type");
  case Function::Max:
  case Function::Min:
    return requireFit(*this, true, "");
  default:
    if (function >= Function::Sqrt && function <= Function::Pow)
      return requireFit(*this, isa<FloatType>(result), "floating-point operands");
    return requireFit(*this, !result.isInteger(1), "numbers");
  }
}

LogicalResult ReshapeOp::verify() {
  return requireFit(*this, sizeOf(getInput()) == sizeOf(*this), "to keep the number of elements");
}

LogicalResult BroadcastOp::verify() {
  return requireFit(*this, broadcastsTo(shapeOf(getInput()), shapeOf(*this)),
                    "an operand that broadcasts to the result");
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> order = getOrder(), input = shapeOf(getInput());
  auto axes = llvm::seq(std::ssize(input));
  bool fit = std::ranges::is_permutation(order, llvm::to_vector(axes)) &&
             llvm::equal(order, shapeOf(*this),
                         [&](int64_t axis, int64_t extent) { return input[axis] == extent; });
  return requireFit(*this, fit, "an order that permutes the axes");
}

LogicalResult SliceOp::verify() {
  int64_t rank = rankOf(*this);
  bool fit = rankOf(getInput()) == rank && std::ssize(getStarts()) == rank &&
             std::ssize(getSteps()) == rank;
  for (int64_t axis = 0; fit && axis < rank && sizeOf(*this) > 0; ++axis) {
    int64_t first = getStarts()[axis], last = first + (shapeOf(*this)[axis] - 1) * getSteps()[axis];
    fit = Interval{std::min(first, last), std::max(first, last)}.within(shapeOf(getInput())[axis]);
  }
  return requireFit(*this, fit, "to stay within its operand");
}

LogicalResult PadOp::verify() {
  return requireFit(*this,
                    rankOf(getInput()) == rankOf(*this) &&
                        std::ssize(getBefore()) == rankOf(*this) &&
                        getFill().getType() == elementTypeOf(*this),
                    "one amount for each axis, and a fill of the element type");
}

LogicalResult ConcatOp::verify() {
  Shape rest(shapeOf(*this));
  size_t axis = getAxis();
  bool fit = axis < rest.size() && !getInputs().empty();
  int64_t total = 0;
  for (Value input : getInputs()) {
    fit &= rankOf(input) == rankOf(*this);
    if (!fit)
      break;
    rest[axis] = shapeOf(input)[axis];
    total += rest[axis];
    fit = shapeOf(input).equals(rest);
  }
  return requireFit(*this, fit && total == shapeOf(*this)[axis],
                    "operands that differ only along the axis");
}

LogicalResult GatherOp::verify() {
  Shape shape(shapeOf(getInput()));
  Type index = elementTypeOf(getIndices());
  bool fit = getAxis() < shape.size() && (index.isInteger(32) || index.isInteger(64)) &&
             elementTypeOf(getInput()) == elementTypeOf(*this);
  if (fit)
    shape.insert(shape.erase(shape.begin() + getAxis()), shapeOf(getIndices()).begin(),
                 shapeOf(getIndices()).end());
  return require(*this, fit && shapeOf(*this).equals(shape),
                 "32- or 64-bit indices, whose shape replaces the axis");
}

LogicalResult ReduceOp::verify() {
  Shape shape(shapeOf(getInput()));
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (axis <= std::exchange(previous, axis) || axis >= rankOf(getInput()))
      return require(*this, false, "ascending axes of its operand");
    shape[axis] = 1;
  }
  return requireFit(*this,
                    !getAxes().empty() && shapeOf(*this).equals(shape) &&
                        isCombiner(getCombiner(), elementTypeOf(*this)),
                    "to reduce numbers to an extent of 1 by add, mul, max or min");
}

LogicalResult PoolOp::verify() {
  return requireFit(*this,
                    slides(*this, getWindow()) && shapeOf(getInput())[1] == shapeOf(*this)[1] &&
                        isCombiner(getCombiner(), elementTypeOf(*this)),
                    "a positive window, stride and dilation for each spatial axis");
}

LogicalResult ConvOp::verify() {
  ArrayRef<int64_t> filter = shapeOf(getFilter());
  if (filter.size() < 2 || !slides(*this, filter.drop_front(2)))
    return require(*this, false, "a positive window, stride and dilation for each spatial axis");
  int64_t channels = shapeOf(getInput())[1];
  return requireFit(*this,
                    channels > 0 && filter[1] > 0 && channels % filter[1] == 0 &&
                        filter[0] % (channels / filter[1]) == 0 && filter[0] == shapeOf(*this)[1] &&
                        isa<FloatType>(elementTypeOf(*this)),
                    "floating-point channels that the filter divides into equal groups");
}

LogicalResult MatMulOp::verify() {
  ArrayRef<int64_t> lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs()), result = shapeOf(*this);
  bool fit =
      std::min({lhs.size(), rhs.size(), result.size()}) >= 2 && lhs.back() == rhs.end()[-2] &&
      result.take_back(2).equals({lhs.end()[-2], rhs.back()}) &&
      broadcastsTo(lhs.drop_back(2), result.drop_back(2)) &&
      broadcastsTo(rhs.drop_back(2), result.drop_back(2)) && !elementTypeOf(*this).isInteger(1);
  return requireFit(*this, fit, "operands of [..., m, k] and [..., k, n] numbers");
}

LogicalResult WeightOp::verifyRegions() { return verifyExpression(*this); }
LogicalResult GroupOp::verifyRegions() { return verifyExpression(*this); }

LogicalResult DispatchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getKernelAttr());
  if (!kernel || !kernel->hasAttr("kernel.launch"))
    return emitOpError() << "names " << getKernelAttr() << ", which is no kernel";
  SmallVector<Type> types(getOperandTypes());
  llvm::append_range(types, getResultTypes());
  return require(*this,
                 llvm::all_of(kernel.getArgumentTypes(), llvm::IsaPred<MemRefType>) &&
                     llvm::equal(types, kernel.getArgumentTypes(), sameTensor),
                 "the shapes and element types of the kernel's arguments");
}

} // namespace pumice::graph
