// For `verify`: makes the result of each of the model's dispatches an output, through a copy that
// leaves the dispatch itself as it is.
//
//   %y = graph.group ...;  return %z  ->  return %z, graph.group(%y) { flatten(%y) }
//
// On the CPU, which is the reference, later dispatches read an input of the same name in the
// result's place. Given the device's results there, it judges each dispatch alone.

#include "pumice/Graph/Symbols.h"
#include "pumice/Passes.h"

namespace pumice {
namespace {

/// An input's extents are numbers and open dimensions, and it is laid out for the bounds only if
/// no more than its outermost extent varies.
bool canBeInput(Value tensor) {
  Extents extents = extentsOf(tensor);
  const Extent *outermost = llvm::find_if(extents, [](const Extent &each) { return each != 1; });
  if (extents.areFixed() || !extents.part(outermost - extents.begin() + 1).areFixed())
    return extents.areFixed();
  Index index = outermost->toIndex(tensor.getContext());
  return isa<AffineSymbolExpr>(index) && graph::lookUpSymbol(index).getName();
}

} // namespace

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
    if (options.target.backend == schema::Backend::LLVM && canBeInput(result)) {
      (void)model.insertArgument(model.getNumArguments(), shaped, builder.getDictionaryAttr(name),
                                 location);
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
