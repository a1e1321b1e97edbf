// Gives every tensor between kernels its layout, scope and storage type:
//
//   graph.group(...) -> tensor<1x64x56x56xf32>
//     ->  tensor<1x64x56x56xf32, #graph.layout<"global.texture-nhwc", packed = 1, storage = f16>>
//
// A generated kernel reads any layout, so copies appear only around hand-written ones. Weights are
// left to the schedules that read them.

#include "pumice/Graph/Placement.h"
#include "pumice/Passes.h"
#include "pumice/Schedule/Policy.h"

namespace pumice {
namespace {

using namespace graph;

/// Whether one of the ops reads the tensor, as it is, as its first operand.
template <typename... Ops>
bool isFirstOperandOf(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    auto group = dyn_cast<GroupOp>(use.getOwner());
    if (!group)
      return false;
    Value inside = group.getBody()->getArgument(use.getOperandNumber());
    return llvm::any_of(inside.getUsers(), [&](Operation *user) {
      return isa<Ops...>(user) && user->getOperand(0) == inside;
    });
  });
}

/// The axis of a value inside a group that a window takes as its channels, after any views.
std::optional<int64_t> channelAxisOf(Value inside) {
  for (OpOperand &use : inside.getUses()) {
    Operation *user = use.getOwner();
    if (isa<ConvOp, PoolOp>(user) && use.getOperandNumber() == 0)
      return 1;
    std::optional<int64_t> axis = isView(user) ? channelAxisOf(user->getResult(0)) : std::nullopt;
    if (!axis)
      continue;
    IndexSpace space(user->getContext(), shapeOf(user->getResult(0)));
    Coordinates at = space.simplify(cast<Computation>(user).define().accesses[0].coordinates);
    const Index *found = llvm::find(at, getAffineDimExpr(*axis, user->getContext()));
    if (found != at.end())
      return found - at.begin();
  }
  return std::nullopt;
}

/// Whether a matrix product's epilogue reads the tensor, as that of attention reads its mask.
bool followsProduct(Value inside) {
  return !inside.getParentBlock()->getOps<MatMulOp>().empty() &&
         llvm::any_of(inside.getUsers(), llvm::IsaPred<MapOp>);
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
      else if (isa<GroupOp, WeightOp>(op) && !Layout::isAssigned(op.getResult(0)))
        assign(op.getResult(0));
    }
    for (Operation &op : model.front())
      for (OpOperand &use : op.getOpOperands())
        if (std::optional<Layout> needed = neededBy(use); needed && needed != Layout::of(use.get()))
          insertCopy(use, *needed);
    model.setFunctionType(FunctionType::get(model.getContext(), model.getArgumentTypes(),
                                            model.front().getTerminator()->getOperandTypes()));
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

  /// Windows are fastest with channels packed, and a product in register tiles with its depth.
  int64_t packedAxis(GroupOp group) const {
    if (isFirstOperandOf<ConvOp, PoolOp>(group))
      return 1;
    // An anchor of its own would lose more by other lanes than its reader gains.
    bool hasAnchor = llvm::any_of(llvm::make_pointer_range(*group.getBody()), isAnchor);
    if (hasAnchor || !schedule::policyFor(options.target).leansOnSampler)
      return laneAxis(group);
    bool hasColumns = rankOf(group) > 0 && shapeOf(group).back() >= kLanes;
    if (hasColumns && isFirstOperandOf<MatMulOp>(group))
      return rankOf(group) - 1;
    for (OpOperand &use : group->getUses()) {
      auto reader = dyn_cast<GroupOp>(use.getOwner());
      if (!reader)
        continue;
      Value inside = reader.getBody()->getArgument(use.getOperandNumber());
      if (std::optional<int64_t> axis = channelAxisOf(inside))
        return *axis;
      if (hasColumns && followsProduct(inside))
        return rankOf(group) - 1;
    }
    return laneAxis(group);
  }

  void assign(Value value) const {
    for (OpOperand &use : value.getUses())
      if (std::optional<Layout> needed = neededBy(use))
        return needed->applyTo(value);
    auto group = value.getDefiningOp<GroupOp>();
    if (!group)
      return;
    int64_t axis = packedAxis(group);
    Type storage = storageType(value, options.precision);
    place(Layout::packedAlong(shapeOf(value), storage, axis), options).applyTo(value);
  }

  static void insertCopy(OpOperand &use, const Layout &layout) {
    Value source = use.get();
    Location location = source.getLoc();
    auto type = tensorType(extentsOf(source), elementTypeOf(source));
    OpBuilder builder(use.getOwner());
    auto copy = builder.create<GroupOp>(location, type, source, Attribute());
    Block *body = builder.createBlock(&copy.getExpression(), {}, type, location);
    builder.create<YieldOp>(
        location,
        builder.create<MapOp>(location, type, Function::Cast, body->getArgument(0)).getResult());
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
