// Inputs and outputs are dense buffers in the model's own types. This pass adds the copies that
// keep that from slowing or breaking the kernels next to them:
//
//   conv(input)      ->  conv(copy(input))           it reads each element many times
//   return input     ->  return copy(input)          every output is a tensor of its own
//   return narrow    ->  return reshape(flatten(narrow))
//
// A reshape that is returned costs nothing. Elements narrower than a word are written flat, so that
// one thread owns each whole word.

#include "pumice/Graph/Layout.h"
#include "pumice/Passes.h"

namespace pumice {
namespace {

using namespace graph;

Value copy(OpBuilder &builder, Location location, Value value) {
  return builder.create<MapOp>(location, value.getType(), Function::Cast, value);
}

Value reshape(OpBuilder &builder, Value value, ArrayRef<int64_t> shape) {
  return builder.create<ReshapeOp>(value.getLoc(),
                                   RankedTensorType::get(shape, elementTypeOf(value)), value);
}

void copyInputOfWindows(OpBuilder &builder, BlockArgument input) {
  auto slidesOver = [](OpOperand &use) {
    return isa<ConvOp, PoolOp>(use.getOwner()) && use.getOperandNumber() == 0;
  };
  if (llvm::none_of(input.getUses(), slidesOver))
    return;
  builder.setInsertionPointToStart(input.getOwner());
  input.replaceUsesWithIf(copy(builder, input.getLoc(), input), slidesOver);
}

} // namespace

LogicalResult isolatePorts(ModuleOp module, const CompileOptions &) {
  func::FuncOp model = getModel(module);
  OpBuilder builder(module.getContext());
  for (BlockArgument input : model.getArguments())
    copyInputOfWindows(builder, input);

  Operation *exit = model.front().getTerminator();
  builder.setInsertionPoint(exit);
  DenseSet<Value> written;
  for (OpOperand &output : exit->getOpOperands()) {
    Value value = output.get();
    ArrayRef<int64_t> shape = shapeOf(value);
    if (sizeOf(value) == 0)
      continue;
    while (auto view = value.getDefiningOp<ReshapeOp>())
      value = view.getInput();
    if (Layout::of(value).getElementBytes() < 4 && rankOf(value) != 1)
      value = copy(builder, value.getLoc(), reshape(builder, value, {sizeOf(value)}));
    else if (!isa_and_present<Computation, GroupOp, DispatchOp>(value.getDefiningOp()) ||
             !written.insert(value).second)
      value = copy(builder, value.getLoc(), value);
    output.set(shapeOf(value) == shape ? value : reshape(builder, value, shape));
  }
  IRRewriter rewriter(builder);
  (void)runRegionDCE(rewriter, model->getRegions());
  return success();
}

} // namespace pumice
