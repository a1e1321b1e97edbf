#include "pumice/Graph/Placement.h"

namespace pumice::graph {
namespace {

bool fitsImage(const Layout &layout, const schema::LimitsT &limits) {
  Shape shape = layout.getImageShape();
  return shape[0] <= limits.imageLayers && std::max(shape[1], shape[2]) <= limits.imageExtent;
}

bool wantsImages(const CompileOptions &options) {
  if (options.target.backend != schema::Backend::Vulkan)
    return false;
  // Phones read images through a cache that buffers lack. Desktop GPUs cache both.
  if (options.storage == Storage::Auto)
    return options.target.family != schema::Family::Desktop;
  return options.storage == Storage::Texture;
}

bool isWideInteger(Value value) {
  Type type = elementTypeOf(value);
  return isa<IntegerType>(type) && type.getIntOrFloatBitWidth() > 8;
}

bool hasCast(GroupOp group, function_ref<bool(Value from, Value to)> matches) {
  return llvm::any_of(group.getBody()->getOps<MapOp>(), [&](MapOp op) {
    return op.getFunction() == Function::Cast && matches(op.getOperand(0), op);
  });
}

bool isFloat(Value value) { return isa<FloatType>(elementTypeOf(value)); }

/// Whether the result is far larger than the operands. A later op may well bring it back.
bool mayOverflow(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getCombiner() == Function::Add || reduce.getCombiner() == Function::Mul;
  auto map = dyn_cast<MapOp>(op);
  return map && (map.getFunction() == Function::Exp ||
                 (map.getFunction() == Function::Mul && llvm::all_equal(map.getInputs())));
}

/// Whether the group computes floats from integers and constants alone, as positions are.
bool widensIntegers(GroupOp group) {
  auto isActivation = [](Value input) { return isFloat(input) && !isConstant(input); };
  return llvm::none_of(group.getInputs(), isActivation) &&
         group.getBody()->getOps<GatherOp>().empty() &&
         hasCast(group, [](Value from, Value to) { return isWideInteger(from) && isFloat(to); });
}

bool needsItsType(Value tensor) {
  if (auto group = tensor.getDefiningOp<GroupOp>())
    if (isKeptInFp32(group.getLoc()) || mayOverflow(group.getRoot().getDefiningOp()) ||
        widensIntegers(group))
      return true;
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    auto group = dyn_cast<GroupOp>(user);
    return group && (isKeptInFp32(group.getLoc()) || hasCast(group, [](Value from, Value to) {
                       return isFloat(from) && isWideInteger(to);
                     }));
  });
}

} // namespace

Type storageType(Value tensor, Precision precision) {
  Type logical = elementTypeOf(tensor);
  if (precision == Precision::FP16 && isFloat(tensor) && needsItsType(tensor))
    return logical;
  return storageType(logical, precision);
}

Type storageType(Type logical, Precision precision) {
  if (!isa<FloatType>(logical) || precision == Precision::Model)
    return logical;
  mlir::Builder b(logical.getContext());
  return precision == Precision::FP16 ? b.getF16Type() : b.getF32Type();
}

Layout place(const Layout &buffer, const CompileOptions &options, bool isFilter) {
  if (!wantsImages(options) || buffer.isDense() ||
      !(buffer.getStorage().isF32() || buffer.getStorage().isF16()))
    return buffer;
  using enum schema::Scope;
  // An image of one layer takes the fewest instructions to read, and one that is neither a row nor
  // a column makes the best use of the texture cache.
  bool isFeatureMap = !llvm::is_sorted(buffer.getOrder());
  Layout first = buffer.inScope(isFilter ? TextureWeight : isFeatureMap ? TextureNhwc : Texture);
  for (const Layout &image : {first, buffer.inLogicalOrder().inScope(Texture),
                              buffer.inScope(TextureNhwc), buffer.inScope(TextureWeight)})
    if (fitsImage(image, *options.target.limits))
      return image;
  return buffer;
}

Value outerValue(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? argument.getOwner()->getParentOp()->getOperand(argument.getArgNumber())
                  : Value();
}

int64_t contiguousAxis(Value value) {
  if (Value outer = outerValue(value))
    return Layout::of(outer).getContiguousAxis();
  Operation *op = value.getDefiningOp();
  if (isa<ConvOp, PoolOp>(op))
    return 1;
  if (isa<MatMulOp>(op))
    return rankOf(value) - 1;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return contiguousAxis(reduce.getInput());
  if (isa<ConstantOp, IndexOp>(op))
    return innermostAxis(shapeOf(value));

  // Follow the largest operand, and find the axis that steps through its contiguous one.
  Definition definition = cast<Computation>(op).define();
  const Access &largest = *std::ranges::max_element(definition.accesses, {}, [](const Access &a) {
    Value outer = outerValue(a.source);
    bool isConstant = literalOf(a.source) || (outer && outer.getDefiningOp<WeightOp>());
    return std::pair(!isConstant, sizeOf(a.source));
  });
  int64_t sourceAxis = contiguousAxis(largest.source);
  for (int64_t axis = rankOf(value) - 1; axis >= 0 && sourceAxis >= 0; --axis) {
    Shape origin(rankOf(value), 0), next = origin;
    next[axis] = 1;
    Index coordinate = largest.coordinates[sourceAxis];
    if (evaluate(coordinate, next) == evaluate(coordinate, origin) + 1 &&
        (shapeOf(value)[axis] > 1 || shapeOf(largest.source)[sourceAxis] == 1))
      return axis;
  }
  return innermostAxis(shapeOf(value));
}

int64_t laneAxis(GroupOp group) {
  Layout layout = Layout::of(group);
  // Elements narrower than a word cannot be scattered.
  if (!layout.isDense() || layout.getElementBytes() < 4)
    return layout.getContiguousAxis();
  for (Operation &op : *group.getBody())
    if (isAnchor(&op))
      return contiguousAxis(op.getResult(0));
  return contiguousAxis(group.getRoot());
}

} // namespace pumice::graph
