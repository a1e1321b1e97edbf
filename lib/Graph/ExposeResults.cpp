// For `verify`: makes the result of each of the model's dispatches an output, through a copy that
// leaves the dispatch itself as it is.
//
//   %y = graph.group ...;  return %z  ->  return %z, graph.group(%y) { flatten(%y) }
//
// On the CPU, which is the reference, later dispatches read an input of the same name in the
// result's place. Given the device's results there, it judges each dispatch alone.

#include "pumice/Graph/Graph.h"
#include "pumice/Passes.h"

namespace pumice {

LogicalResult exposeResults(ModuleOp module, const CompileOptions &options) {
  using namespace graph;
  if (!options.expose)
    return success();
  func::FuncOp model = getModel(module);
  SmallVector<Value> results;
  for (Operation &op : model.front())
    if (isa<GroupOp, DispatchOp>(op))
      llvm::append_range(results, op.getResults());

  OpBuilder builder(module.getContext());
  Operation *exit = model.front().getTerminator();
  for (auto [number, result] : llvm::enumerate(results)) {
    Location location = builder.getUnknownLoc();
    Type shaped = tensorType(extentsOf(result), elementTypeOf(result));
    Type flat = tensorType({extentsOf(result).count()}, elementTypeOf(result));
    builder.setInsertionPointAfterValue(result);
    auto copy = builder.create<GroupOp>(location, flat, result, Attribute());
    Block *body = builder.createBlock(&copy.getExpression(), {}, shaped, location);
    builder.create<YieldOp>(
        location, builder.create<ReshapeOp>(location, flat, body->getArgument(0)).getResult());

    auto name = builder.getNamedAttr(kPortName, builder.getStringAttr("#" + Twine(number)));
    if (options.target.backend == schema::Backend::LLVM) {
      // Filled up to its bounds, a port is laid out as any other tensor is.
      auto full = TypeAttr::get(tensorType(extentsOf(result).bounds(), elementTypeOf(result)));
      (void)model.insertArgument(model.getNumArguments(), shaped,
                                 builder.getDictionaryAttr({name, {kPortType, full}}), location);
      result.replaceUsesWithIf(model.getArguments().back(), [&](OpOperand &use) {
        return use.getOwner() != copy && use.getOwner() != exit;
      });
    }
    exit->insertOperands(exit->getNumOperands(), copy.getResult());
    (void)model.insertResult(model.getNumResults(), flat,
                             builder.getDictionaryAttr({name, {kPortType, TypeAttr::get(shaped)}}));
  }
  return success();
}

} // namespace pumice
