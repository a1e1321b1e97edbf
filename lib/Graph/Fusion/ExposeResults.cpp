// For `verify`, makes the result of each dispatch an output of the model. A copy does that, so the
// dispatch itself stays as it is:
//
//   %y = graph.group ...;  return %z  ->  return %z, graph.group(%y) { flatten(%y) }
//
// On the CPU, which is the reference, later dispatches read a new input in place of each result.
// `verify` feeds the device's results to those inputs, so each dispatch is judged by itself, and
// errors do not accumulate.

#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// Returns the attributes of the port "#number", which its caller sees with these extents.
DictionaryAttr describePort(size_t number, const Extents &extents, Type element) {
  mlir::Builder b(element.getContext());
  return b.getDictionaryAttr({{kPortName, b.getStringAttr("#" + Twine(number))},
                              {kPortType, TypeAttr::get(tensorType(extents, element))}});
}

/// Makes the dispatches read new inputs in place of the tensors.
void replaceByInputs(func::FuncOp model, ArrayRef<Value> tensors) {
  SmallVector<Type> types;
  SmallVector<DictionaryAttr> ports;
  for (auto [number, tensor] : llvm::enumerate(tensors)) {
    types.push_back(tensorType(extentsOf(tensor), elementTypeOf(tensor)));
    // The caller pads it to its upper bounds, so it has the same layout as any other tensor.
    ports.push_back(describePort(number, extentsOf(tensor).bounds(), elementTypeOf(tensor)));
  }
  SmallVector<unsigned> atEnd(tensors.size(), model.getNumArguments());
  SmallVector<Location> unknown(tensors.size(), UnknownLoc::get(model.getContext()));
  (void)model.insertArguments(atEnd, types, ports, unknown);

  auto staysInside = [](OpOperand &use) { return !isa<func::ReturnOp>(use.getOwner()); };
  for (auto [tensor, input] : llvm::zip(tensors, model.getArguments().take_back(tensors.size())))
    Value(tensor).replaceUsesWithIf(input, staysInside);
}

void addOutputs(func::FuncOp model, ArrayRef<Value> tensors) {
  OpBuilder builder(model.getContext());
  SmallVector<Value> copies;
  SmallVector<DictionaryAttr> ports;
  for (auto [number, tensor] : llvm::enumerate(tensors)) {
    builder.setInsertionPointAfterValue(tensor);
    copies.push_back(flattenInGroup(builder, tensor));
    ports.push_back(describePort(number, extentsOf(tensor), elementTypeOf(tensor)));
  }
  Operation *exit = model.front().getTerminator();
  exit->insertOperands(exit->getNumOperands(), copies);
  SmallVector<unsigned> atEnd(tensors.size(), model.getNumResults());
  (void)model.insertResults(atEnd, TypeRange(ValueRange(copies)), ports);
}

} // namespace

LogicalResult exposeResults(ModuleOp module, const CompileOptions &options) {
  if (!options.expose)
    return success();
  func::FuncOp model = getModel(module);
  SmallVector<Value> results;
  for (Operation &op : model.front())
    if (auto group = dyn_cast<GroupOp>(op); group ? !group.getInlined() : isa<DispatchOp>(op))
      llvm::append_range(results, op.getResults());
  // The bits of doubles would be compared as integers. As outputs, they are compared as numbers.
  for (auto [number, output] : llvm::enumerate(model.front().getTerminator()->getOperands()))
    if (model.getResultAttr(number, kPortHoldsDoubles))
      llvm::erase(results, output);
  if (options.target.backend == schema::Backend::LLVM)
    replaceByInputs(model, results);
  addOutputs(model, results);
  return success();
}

} // namespace pumice
