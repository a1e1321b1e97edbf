// The invariants of graph ops. Where they hold, an op's Definition is well formed.

#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/IR/Quantization.h"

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

bool broadcastsTo(const Extents &from, const Extents &to) {
  return from.size() <= to.size() &&
         llvm::all_of(llvm::zip(llvm::reverse(from), llvm::reverse(to)), [](auto pair) {
           return std::get<0>(pair) == 1 || std::get<0>(pair) == std::get<1>(pair);
         });
}

bool broadcastsTo(Value from, Value to) { return broadcastsTo(extentsOf(from), extentsOf(to)); }

/// Whether the map leads from the result's axes to the input's.
template <typename Op>
bool mapsAxes(Op op) {
  return op.getMap().getNumDims() == rankOf(op) &&
         op.getMap().getNumResults() == rankOf(op.getInput());
}

bool haveElementType(ValueRange values, Type type) {
  return llvm::all_of(values, [&](Value value) { return elementTypeOf(value) == type; });
}

LogicalResult requireOneType(Operation *op) {
  return require(op, haveElementType(op->getOperands(), elementTypeOf(op->getResult(0))),
                 "one element type");
}

/// That the operands have the result's element type, and that `fit` holds.
LogicalResult requireFit(Operation *op, bool fit, const Twine &what) {
  return failure(failed(requireOneType(op)) || failed(require(op, fit, what)));
}

bool sameTensor(Type a, Type b) {
  return cast<ShapedType>(a).getShape() == cast<ShapedType>(b).getShape() &&
         getElementTypeOrSelf(a) == getElementTypeOrSelf(b);
}

bool isCombiner(Function function, Type type) {
  return isExtreme(function) ||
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

/// Whether the result has the extents of the inputs laid end to end.
bool joinsInputs(ConcatOp op) {
  Extents whole = extentsOf(op);
  size_t axis = op.getAxis();
  if (axis >= whole.size() || op.getInputs().empty())
    return false;
  Extent total = 0;
  for (Value input : op.getInputs()) {
    Extents own = extentsOf(input);
    if (own.size() != whole.size())
      return false;
    total = total + own[axis];
    own[axis] = whole[axis];
    if (own != whole)
      return false;
  }
  return total == whole[axis];
}

template <typename Op>
LogicalResult verifyCoding(Op op, Value values, Value words) {
  Extents packed = extentsOf(values), blocks;
  auto unpacks = dyn_cast<DequantizeOp>(*op);
  bool isSplit = op.getBits() == 5 || op.getBits() == 6;
  if (!(llvm::is_contained({2, 4, 8}, op.getBits()) || (unpacks && isSplit)) || op.getAxis() < 0 ||
      op.getAxis() >= rankOf(values) || op.getGroups().size() != packed.size() ||
      !allPositive(op.getGroups()))
    return require(op, false, "2, 4 or 8 bits, an axis, and a positive group along each axis");
  for (auto [extent, group] : llvm::zip_equal(packed, op.getGroups()))
    blocks.push_back(ceilDiv(extent, group));
  Type word = elementTypeOf(words);
  if (!word.isSignlessInteger(32) && !(isa<DequantizeOp>(op) && word.isUnsignedInteger(8)))
    return require(op, false, "words of i32");
  std::optional<ArrayRef<int64_t>> levels = op.getLevels();
  if (levels && (op.getBits() != 4 || levels->size() != 16 || !llvm::is_sorted(*levels) ||
                 !llvm::all_of(*levels, llvm::isInt<8>) || op.getOffsets()))
    return require(op, false,
                   "16 ascending levels that are signed bytes, for 4 bits and no offsets");
  if ((levels || isSplit || op.getOffsets() || op.getNested()) &&
      (!word.isInteger(32) || !isa<FloatType>(elementTypeOf(values)) ||
       !packed[op.getAxis()].isFixed()))
    return require(op, false, "words of i32, and a fixed number of floats, for such a coding");
  if ((op.getOffsets() && (!unpacks || !isa<FloatType>(elementTypeOf(op.getZeros())))) ||
      (op.getNested() && (!unpacks || *op.getNested() < 1 || *op.getNested() > kMaxElements)))
    return require(op, false, "a dequantization, with offsets of floats and positive nested runs");
  packed[op.getAxis()] =
      unpacks ? Packing(unpacks).words : ceilDiv(packed[op.getAxis()], op.getCodesPerWord());
  auto isForBlocks = [&](Value each) { return rankOf(each) == 0 || extentsOf(each) == blocks; };
  return require(
      op, extentsOf(words) == packed && isForBlocks(op.getScales()) && isForBlocks(op.getZeros()),
      "a code for each value, and a scale and a zero for each group or for all");
}

LogicalResult verifyExpression(Operation *op) {
  Block &body = op->getRegion(0).front();
  bool computes = !body.empty() && isa<YieldOp>(body.back()) &&
                  llvm::all_of(body.without_terminator(), llvm::IsaPred<Computation, ConstantOp>);
  if (failed(require(op, computes, "a body of computations that ends in graph.yield")))
    return failure();
  for (Value result : op->getResults())
    if (failed(Layout::verify(result.getType(), op)) ||
        failed(require(op, shapeOf(result) == shapeOf(op->getResult(0)), "results of one shape")))
      return failure();
  return require(op,
                 llvm::equal(op->getOperandTypes(), body.getArgumentTypes(), sameTensor) &&
                     llvm::equal(op->getResultTypes(), body.back().getOperandTypes(), sameTensor),
                 "a body of the same signature");
}

LogicalResult verifyWrite(Operation *op, Value written, Value state, bool isWhole) {
  if (!state.getDefiningOp<StateOp>() || !extentsOf(state).areFixed())
    return op->emitOpError("needs a graph.state of a fixed shape");
  if (elementTypeOf(written) != elementTypeOf(state))
    return op->emitOpError("needs the state's element type");
  if (isWhole && extentsOf(written) != extentsOf(state))
    return op->emitOpError("needs the state's shape");
  return success();
}

} // namespace

LogicalResult MapOp::verify() {
  Function function = getFunction();
  if (std::ssize(getInputs()) != arityOf(function))
    return require(*this, false, Twine(arityOf(function)) + " operands");
  if (!llvm::all_of(getInputs(), [&](Value in) { return broadcastsTo(in, *this); }))
    return require(*this, false, "operands that broadcast to the result");

  Type result = elementTypeOf(*this), last = elementTypeOf(getInputs().back());
  switch (function) {
  case Function::Cast:
    return success();
  case Function::Bitcast:
    return require(*this, elementBytes(result) == elementBytes(last), "types of one width");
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
  case Function::Dot:
  case Function::SignedDot:
    return requireFit(*this, result.isSignlessInteger(32), "words of i32");
  default:
    OperandKind kind = operandKindOf(function);
    if (kind == OperandKind::Any)
      return requireOneType(*this);
    if (kind == OperandKind::Floats)
      return requireFit(*this, isa<FloatType>(result), "floating-point operands");
    if (kind == OperandKind::Integers && isa<FloatType>(result))
      return require(*this, false, "integers");
    return requireFit(*this, !result.isInteger(1), "numbers");
  }
}

LogicalResult ReshapeOp::verify() {
  bool varies = !extentsOf(getInput()).areFixed() || !extentsOf(*this).areFixed();
  return requireFit(*this, varies || sizeOf(getInput()) == sizeOf(*this),
                    "to keep the number of elements");
}

LogicalResult BroadcastOp::verify() {
  return requireFit(*this, broadcastsTo(getInput(), *this),
                    "an operand that broadcasts to the result");
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> order = getOrder(), input = shapeOf(getInput());
  bool fit = order.size() == input.size() && isPermutationVector(order) &&
             shapeOf(*this).equals(applyPermutation(input, order));
  return requireFit(*this, fit, "an order that permutes the axes");
}

LogicalResult ViewOp::verify() {
  return requireFit(*this,
                    mapsAxes(*this) && (!getFill() || getFill()->getType() == elementTypeOf(*this)),
                    "a coordinate for each axis, and any fill of the element type");
}

LogicalResult IndexOp::verify() {
  AffineMap map = getMap();
  bool isList = map.getNumDims() == 0 && map.getNumResults() == sizeOf(*this);
  bool isOne = map.getNumDims() == rankOf(*this) && map.getNumResults() == 1;
  return require(*this, isa<IntegerType>(elementTypeOf(*this)) && (isList || isOne),
                 "integers, and one index over its axes or one extent for each element");
}

LogicalResult ConcatOp::verify() {
  return requireFit(*this, joinsInputs(*this), "operands that differ only along the axis");
}

LogicalResult GatherOp::verify() {
  auto isAxis = [&](int64_t axis) { return axis >= 0 && axis < rankOf(getInput()); };
  auto holdsIndices = [&](Value indices) {
    Type type = elementTypeOf(indices);
    return (type.isInteger(32) || type.isInteger(64)) && broadcastsTo(indices, *this);
  };
  return require(*this,
                 mapsAxes(*this) && elementTypeOf(getInput()) == elementTypeOf(*this) &&
                     getAxes().size() == getIndices().size() && llvm::all_of(getAxes(), isAxis) &&
                     llvm::all_of(getIndices(), holdsIndices),
                 "for each gathered axis, 32- or 64-bit indices that broadcast to the result");
}

LogicalResult ReduceOp::verify() {
  Shape shape(shapeOf(getInput()));
  int64_t previous = -1;
  for (int64_t axis : getAxes()) {
    if (axis <= previous || axis >= rankOf(getInput()))
      return require(*this, false, "ascending axes of its operand");
    shape[axis] = 1;
    previous = axis;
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
  if (getBytes() && !elementTypeOf(*this).isSignlessInteger(32))
    return require(*this, false, "words of i32");
  int64_t channels = shapeOf(getInput())[1];
  return requireFit(*this,
                    channels > 0 && filter[1] > 0 && channels % filter[1] == 0 &&
                        filter[0] % (channels / filter[1]) == 0 && filter[0] == shapeOf(*this)[1] &&
                        !elementTypeOf(*this).isInteger(1),
                    "channels of numbers that the filter divides into equal groups");
}

LogicalResult MatMulOp::verify() {
  if (getBytes() && !elementTypeOf(*this).isSignlessInteger(32))
    return require(*this, false, "words of i32");
  Extents lhs = extentsOf(getLhs()), rhs = extentsOf(getRhs()), result = extentsOf(*this);
  auto batch = [](const Extents &extents) { return extents.part(0, extents.size() - 2); };
  bool fit = std::min({lhs.size(), rhs.size(), result.size()}) >= 2 &&
             lhs.back() == rhs.end()[-2] && result.end()[-2] == lhs.end()[-2] &&
             result.back() == rhs.back() && broadcastsTo(batch(lhs), batch(result)) &&
             broadcastsTo(batch(rhs), batch(result)) && !elementTypeOf(*this).isInteger(1);
  return requireFit(*this, fit, "operands of [..., m, k] and [..., k, n] numbers");
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyCoding(*this, getInput(), *this)))
    return failure();
  return require(*this,
                 isa<FloatType>(elementTypeOf(getScales())) &&
                     (getGroups()[getAxis()] % getCodesPerWord() == 0 ||
                      (rankOf(getScales()) == 0 && rankOf(getZeros()) == 0)),
                 "scales of floats, for groups of whole words");
}

LogicalResult DequantizeOp::verify() {
  if (failed(verifyCoding(*this, *this, getInput())))
    return failure();
  auto isWord = [](Value value) {
    return elementTypeOf(value).isInteger(8) || elementTypeOf(value).isInteger(32);
  };
  return require(*this,
                 isa<FloatType>(elementTypeOf(*this))
                     ? isa<FloatType>(elementTypeOf(getScales())) &&
                           (isWord(getZeros()) || isa<FloatType>(elementTypeOf(getZeros())))
                     : isWord(*this) && isWord(getScales()) && isWord(getZeros()),
                 "scales of floats for floats, or else only integers of 8 or 32 bits");
}

LogicalResult WeightOp::verifyRegions() { return verifyExpression(*this); }

LogicalResult GroupOp::verifyRegions() {
  return failure(failed(verifyExpression(*this)) || failed(verifyRoles(*this)));
}

LogicalResult DispatchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getKernelAttr());
  Launcher launcher = kernel ? launcherOf(kernel) : nullptr;
  if (!launcher)
    return emitOpError() << "names " << getKernelAttr() << ", which is no kernel";
  SmallVector<Type> types(getOperandTypes());
  llvm::append_range(types, getResultTypes());
  ArrayRef<Type> arguments = launcher.dispatchedTypes(kernel);
  return require(*this,
                 llvm::all_of(arguments, llvm::IsaPred<MemRefType>) &&
                     llvm::equal(types, arguments, sameTensor),
                 "the shapes and element types of the kernel's arguments");
}

LogicalResult AssembleOp::verify() {
  ArrayAttr maps = getMapsAttr();
  bool fit = !getParts().empty() && (!maps || maps.size() == getParts().size());
  for (size_t number = 0; fit && number < getParts().size(); ++number) {
    Value part = getParts()[number];
    AffineMap map = maps ? cast<AffineMapAttr>(maps[number]).getValue() : AffineMap();
    fit = part.hasOneUse() && elementTypeOf(part) == elementTypeOf(getResult()) &&
          (map ? map.getNumDims() == rankOf(part) && map.getNumResults() == rankOf(getResult())
               : part.getType() == getResult().getType());
  }
  return require(*this, fit, "parts that nothing else reads, each with a map to the result's axes");
}

LogicalResult AppendOp::verify() {
  std::optional<AffineMap> map = getMap();
  if (map && (map->getNumDims() != rankOf(getRows()) || map->getNumResults() != rankOf(getState())))
    return emitOpError("needs a map from the rows' axes to the state's");
  if (getType() != getState().getType())
    return emitOpError("gives the state's type");
  return verifyWrite(*this, getRows(), getState(), /*isWhole=*/!map);
}

LogicalResult CarryOp::verify() {
  return verifyWrite(*this, getNext(), getState(), /*isWhole=*/true);
}

} // namespace pumice::graph
