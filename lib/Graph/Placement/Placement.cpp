#include "pumice/Graph/Placement/Placement.h"

#include "pumice/Graph/IR/Groups.h"
#include "pumice/Target/Preferences.h"

namespace pumice::graph {
namespace {

bool fitsImage(const Layout &layout, const schema::LimitsT &limits) {
  Shape shape = layout.getImageShape();
  return shape[0] <= limits.imageLayers && std::max(shape[1], shape[2]) <= limits.imageExtent;
}

} // namespace

bool usesBuffers(const CompileOptions &options) {
  if (options.storage == Storage::Auto)
    return !preferencesOf(options.target).wantsImages;
  return options.storage == Storage::Buffer;
}

Layout place(const Layout &buffer, const CompileOptions &options, bool isFilter) {
  if (options.target.backend != schema::Backend::Vulkan || usesBuffers(options) ||
      buffer.isDense() || !(buffer.getStorage().isF32() || buffer.getStorage().isF16()))
    return buffer;
  using enum schema::Scope;
  // An image of one layer takes the fewest instructions to read, and one that is neither a row nor
  // a column makes the best use of the texture cache.
  bool isFeatureMap = !llvm::is_sorted(buffer.getOrder());
  Layout first = buffer.inScope(isFilter ? TextureWeight : isFeatureMap ? TextureNhwc : Texture);
  // Stacked matrices, such as the heads of attention, lie side by side instead of in layers. If
  // each is a single row, as in a sequence whose batch of 1 comes second, they lie one below the
  // other.
  size_t rank = buffer.getOrder().size();
  if (usesSampler(options.target) && first.getScope() == Texture && first.getImageShape()[0] > 1) {
    bool areRows = first.getImageShape()[1] == 1;
    Layout flat = (areRows ? buffer : buffer.withSwapped(rank - 3, rank - 2)).inScope(TextureNhwc);
    if (fitsImage(flat, *options.target.limits))
      return flat;
  }
  for (const Layout &image : {first, buffer.inLogicalOrder().inScope(Texture),
                              buffer.inScope(TextureNhwc), buffer.inScope(TextureWeight)})
    if (fitsImage(image, *options.target.limits))
      return image;
  return buffer;
}

Value outerValue(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  // A function's arguments stand for no operands.
  if (!argument || isa<func::FuncOp>(argument.getOwner()->getParentOp()))
    return {};
  return argument.getOwner()->getParentOp()->getOperand(argument.getArgNumber());
}

int64_t contiguousAxis(Value value) {
  if (Value outer = outerValue(value))
    return Layout::of(outer).getContiguousAxis();
  Operation *op = value.getDefiningOp();
  if (isa<ConvOp, PoolOp>(op))
    return 1;
  if (isa<MatMulOp>(op))
    return rankOf(value) - 1;
  if (auto packed = dyn_cast<DequantizeOp>(op))
    return packed.getAxis();
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return contiguousAxis(reduce.getInput());
  if (isa<ConstantOp, IndexOp>(op))
    return innermostAxis(shapeOf(value));

  // Follow the largest operand, preferring activations to constants and data to a condition. Then
  // find the result's axis that steps through that operand's contiguous axis.
  Definition definition = cast<Computation>(op).define();
  const Access &largest = *std::ranges::max_element(definition.accesses, {}, [](const Access &a) {
    bool isConstant = literalOf(a.source) || outerConstant(a.source);
    return std::tuple(!isConstant, sizeOf(a.source), !elementTypeOf(a.source).isInteger(1));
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

int64_t componentAxis(GroupOp group) {
  Layout layout = Layout::of(group);
  // A packed layout fixes the axis. So do elements narrower than 32 bits, since one thread must
  // store each whole word.
  if (!layout.isDense() || (layout.getElementBytes() < 4 && Layout::isAssigned(group)))
    return layout.getContiguousAxis();
  return contiguousAxis(hasAnchor(group) ? opsWithRole(group, Role::Anchor)[0]->getResult(0)
                                         : group.getRoot());
}

} // namespace pumice::graph
