// Gives every tensor between kernels its layout, scope and storage type:
//
//   graph.group(...) -> tensor<1x64x56x56xf32>
//     ->  tensor<1x64x56x56xf32, #graph.layout<"global.texture-nhwc", packed = 1, storage = f16>>
//
// A generated kernel reads any layout, so copies appear only around hand-written ones. Weights are
// left to the schedules that read them.

#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

/// Returns the block arguments that stand for a tensor in the groups that read it.
SmallVector<BlockArgument> argumentsFor(Value tensor) {
  SmallVector<BlockArgument> arguments;
  for (OpOperand &use : tensor.getUses())
    if (auto group = dyn_cast<GroupOp>(use.getOwner()))
      arguments.push_back(group.getBody()->getArgument(use.getOperandNumber()));
  return arguments;
}

/// Whether the value, without any view, is the first operand of one of these ops.
template <typename... Ops>
bool isFirstOperandOf(Value inside) {
  return llvm::any_of(inside.getUsers(), [&](Operation *user) {
    return isa<Ops...>(user) && user->getOperand(0) == inside;
  });
}

/// Returns the axis of a group's argument that a convolution or a pooling of the group reads as its
/// channels, through any views.
std::optional<int64_t> channelAxisOf(BlockArgument argument) {
  for (Operation &op : *argument.getOwner())
    if (isa<ConvOp, PoolOp>(op) && resolveSource(op.getOperand(0)) == argument)
      if (std::optional<int64_t> axis = resolveWhole(op.getOperand(0)).axisAlong(1))
        return axis;
  return std::nullopt;
}

/// Returns the axis along which a group packs these bytes into words, or reads them as channels
/// after it has dequantized them.
std::optional<int64_t> byteAxisOf(Value inside) {
  inside = skipOnlyUsers(inside, [&](Operation *user) { return isSameShapeMap(user, inside); });
  for (Operation *user : inside.getUsers()) {
    if (auto words = dyn_cast<QuantizeOp>(user); words && words.getInput() == inside)
      return words.getAxis();
    if (isa<ConvOp, PoolOp>(user) && user->getOperand(0) == inside)
      return 1;
  }
  return std::nullopt;
}

/// Whether a matrix product's epilogue reads the tensor, as that of attention reads its mask.
bool isReadByMatMulEpilogue(Value inside) {
  return !inside.getParentBlock()->getOps<MatMulOp>().empty() &&
         llvm::any_of(inside.getUsers(), llvm::IsaPred<MapOp>);
}

/// If the argument holds the scales of a matmul's rounded activations, returns its axis along M.
std::optional<int64_t> rowAxisOfScales(BlockArgument argument) {
  for (MatMulOp op : argument.getOwner()->getOps<MatMulOp>()) {
    Value scales =
        op->hasAttr(kBlockDots) ? dequantizationBehind(op.getLhs()).getScales() : Value();
    if (scales && resolveSource(scales) == argument)
      return resolveWhole(scales).axisAlong(rankOf(scales) - 2);
  }
  return std::nullopt;
}

class LayoutAssigner {
public:
  LayoutAssigner(ModuleOp module, const CompileOptions &options)
      : symbols(module), options(options) {}

  void run(func::FuncOp model) {
    for (Operation &op : llvm::make_early_inc_range(model.front())) {
      if (auto dispatch = dyn_cast<DispatchOp>(op))
        for (OpResult result : dispatch.getResults())
          kernelLayout(dispatch, dispatch.getNumOperands() + result.getResultNumber())
              .applyTo(result);
      else if (isa<GroupOp, WeightOp>(op))
        for (OpResult result : op.getResults())
          assign(result);
    }
    for (Operation &op : model.front())
      for (OpOperand &use : op.getOpOperands())
        if (std::optional<Layout> needed = neededBy(use); needed && needed != Layout::of(use.get()))
          insertCopy(use, *needed);
    updateSignature(model);
  }

private:
  Layout kernelLayout(DispatchOp dispatch, unsigned argument) const {
    return Layout::of(symbols.lookup<func::FuncOp>(dispatch.getKernel()).getArgument(argument));
  }

  std::optional<Layout> neededBy(OpOperand &use) const {
    if (auto dispatch = dyn_cast<DispatchOp>(use.getOwner()))
      return kernelLayout(dispatch, use.getOperandNumber());
    if (isExit(use.getOwner()))
      return Layout::dense(shapeOf(use.get()), elementTypeOf(use.get()));
    return std::nullopt;
  }

  /// Returns the packed axis that the tensor's readers prefer, if any. Convolutions and poolings
  /// are fastest with the channels packed, and a matmul in register tiles with K packed.
  std::optional<int64_t> wantedAxis(Value tensor, GroupOp group) const {
    SmallVector<BlockArgument> arguments = argumentsFor(tensor);
    if (llvm::any_of(arguments, isFirstOperandOf<ConvOp, PoolOp>))
      return 1;
    for (Value inside : arguments)
      if (auto axis = elementTypeOf(tensor).isInteger(8) ? byteAxisOf(inside) : std::nullopt)
        return axis;
    // A producer with an anchor would lose more by packing another axis than its reader would gain.
    if (hasAnchor(group) || !kernelPreferencesOf(options.target).leansOnSampler)
      return std::nullopt;
    bool hasColumns = rankOf(tensor) > 0 && shapeOf(tensor).back() >= kComponents;
    if (hasColumns && llvm::any_of(arguments, isFirstOperandOf<MatMulOp>))
      return rankOf(tensor) - 1;
    for (BlockArgument inside : arguments) {
      if (std::optional<int64_t> axis = channelAxisOf(inside))
        return axis;
      // An iteration needs one scale for each row of its tile, and then fetches four at a time.
      if (std::optional<int64_t> axis = rowAxisOfScales(inside))
        return axis;
      if (hasColumns && isReadByMatMulEpilogue(inside))
        return rankOf(tensor) - 1;
    }
    return std::nullopt;
  }

  int64_t packedAxis(GroupOp group) const {
    for (Value result : group.getResults())
      if (std::optional<int64_t> axis = wantedAxis(result, group))
        return *axis;
    return componentAxis(group);
  }

  /// All results of a group are packed along one axis. Returns that axis if one of them already has
  /// a layout, as a result that is written to a state does.
  static std::optional<int64_t> assignedComponentAxis(Operation *op) {
    auto settled = llvm::find_if(op->getResults(), Layout::isAssigned);
    if (settled == op->result_end())
      return std::nullopt;
    return settled == op->result_begin() ? componentAxis(cast<GroupOp>(op))
                                         : Layout::of(*settled).getContiguousAxis();
  }

  void assign(OpResult value) const {
    if (Layout::isAssigned(value))
      return;
    auto group = value.getDefiningOp<GroupOp>();
    bool isGated = group && hasGate(group);
    // A kernel with a store map makes vec4s along its anchor's columns, whatever reads them.
    bool hasFixedAxis = group && group.getStoreMap();
    std::optional<int64_t> axis = hasFixedAxis ? columnAxisOf(opsWithRole(group, Role::Anchor)[0])
                                               : assignedComponentAxis(value.getOwner());
    auto canStore = [&](const Layout &layout) {
      if (!axis)
        return true;
      // A kernel can scatter 32-bit elements to a dense buffer from vec4s along any axis. A dense
      // first result does not choose that axis, so the kernel's own must be the right one.
      if (layout.isDense() && layout.getElementBytes() >= 4)
        return value.getResultNumber() > 0 || componentAxis(group) == axis;
      return layout.getContiguousAxis() == axis && !(isGated && layout.isImage());
    };
    for (OpOperand &use : value.getUses())
      if (std::optional<Layout> needed = neededBy(use); needed && canStore(*needed))
        return needed->applyTo(value);
    if (!group)
      return;
    Type storage = storageType(value, options.precision);
    Layout buffer = Layout::packedAlong(shapeOf(value), storage, axis ? *axis : packedAxis(group));
    Layout placed = isGated ? buffer : place(buffer, options);
    // Attention that merges its heads has them side by side already, with a line for each query.
    if (Layout lines = buffer.inScope(schema::Scope::TextureNhwc);
        hasFixedAxis && group.getKind() == GroupKind::Attention &&
        placed.getScope() == lines.getScope() &&
        std::ranges::max(lines.getImageShape()) <= options.target.limits->imageExtent)
      placed = lines;
    placed.applyTo(value);
  }

  static void insertCopy(OpOperand &use, const Layout &layout) {
    OpBuilder builder(use.getOwner());
    GroupOp copy = copyInGroup(builder, use.get());
    layout.applyTo(copy);
    use.set(copy);
  }

  SymbolTable symbols;
  const CompileOptions &options;
};

} // namespace

LogicalResult assignLayouts(ModuleOp module, const CompileOptions &options) {
  LayoutAssigner assigner(module, options);
  for (func::FuncOp function : graphsOf(module))
    assigner.run(function);
  return success();
}

} // namespace pumice
