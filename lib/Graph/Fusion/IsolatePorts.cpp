// What goes into or out of a function is a dense buffer in the model's own types. This pass adds
// the copies that keep that from slowing or breaking the kernels next to them:
//
//   conv(input)        ->  conv(copy(input))      it reads each element many times
//   return input       ->  return copy(input)     every output is a tensor of its own
//   return reshape(x)  ->  return x               the port's type has the shape
//   return narrow      ->  return flatten(narrow) so one thread owns each whole word
//
// Where extents vary, a port is dense in those of the run, but other tensors are laid out for the
// bounds. Such a port is a flat tensor, which is reshaped on the way in and out.

#include "pumice/Graph/IR/Attributes.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

Value copy(OpBuilder &builder, Value value) {
  return originOfTensor(value).create<MapOp>(builder, value.getType(), Function::Cast, value);
}

Type flatType(Value value) { return tensorType({extentsOf(value).count()}, elementTypeOf(value)); }

/// Whether a row-major layout for the bounds leaves no gaps: only the outermost extent varies.
bool isGapless(Value value) {
  Extents extents = extentsOf(value);
  const Extent *outermost = llvm::find_if(extents, [](const Extent &each) { return each != 1; });
  return sizeOf(value) == 0 || outermost == extents.end() ||
         extents.part(outermost - extents.begin() + 1).areFixed();
}

/// Returns what stands for the value from now on.
Value enter(OpBuilder &builder, Value value) {
  builder.setInsertionPointAfterValue(value);
  if (isGapless(value))
    return value;
  auto shaped = originOfTensor(value).create<ReshapeOp>(builder, value.getType(), value);
  value.replaceAllUsesExcept(shaped, shaped);
  value.setType(flatType(value));
  return shaped;
}

void copyForWindows(OpBuilder &builder, Value input) {
  auto slidesOver = [](OpOperand &use) {
    return isa<ConvOp, PoolOp>(use.getOwner()) && use.getOperandNumber() == 0;
  };
  if (llvm::any_of(input.getUses(), slidesOver))
    input.replaceUsesWithIf(copy(builder, input), slidesOver);
}

/// Whether whole texels run along the last axis, and no window wants them along its channels.
bool isWrittenInTexels(Value value) {
  if (rankOf(value) == 0 || extentsOf(value).back() % kComponents != 0)
    return false;
  llvm::SetVector<Value> epilogue;
  epilogue.insert(value);
  for (size_t next = 0; next < epilogue.size(); ++next)
    if (auto map = epilogue[next].getDefiningOp<MapOp>())
      epilogue.insert_range(map.getInputs());
  return llvm::none_of(
      epilogue, [](Value each) { return isa_and_present<ConvOp, PoolOp>(each.getDefiningOp()); });
}

void isolateOperands(OpBuilder &builder, Operation *exit) {
  builder.setInsertionPoint(exit);
  DenseSet<Value> returned;
  for (OpOperand &use : exit->getOpOperands()) {
    Value value = use.get();
    if (sizeOf(value) == 0)
      continue;
    while (auto view = value.getDefiningOp<ReshapeOp>())
      value = view.getInput();
    bool isComputed = value.getDefiningOp() && !isConstant(value);
    bool isNarrow =
        elementBytes(elementTypeOf(value)) < 4 && rankOf(value) != 1 && !isWrittenInTexels(value);
    bool returns = isa<func::ReturnOp>(exit);
    if (!isGapless(value) || (isNarrow && (isComputed || returns)))
      value =
          copy(builder, originOfTensor(value).create<ReshapeOp>(builder, flatType(value), value));
    else if (returns && (!isComputed || !returned.insert(value).second))
      value = copy(builder, value);
    use.set(value);
  }
}

/// The attributes of some ports. Those whose types have changed note the old ones.
SmallVector<DictionaryAttr> withPortTypes(ArrayAttr attributes, TypeRange before, TypeRange after) {
  SmallVector<DictionaryAttr> all;
  for (auto [number, was, is] : llvm::enumerate(before, after)) {
    NamedAttrList own(attributes ? cast<DictionaryAttr>(attributes[number]) : DictionaryAttr());
    if (was != is)
      own.set(kPortType, TypeAttr::get(was));
    all.push_back(own.getDictionary(was.getContext()));
  }
  return all;
}

void isolate(func::FuncOp function) {
  OpBuilder builder(function.getContext());
  Block &body = function.front();
  FunctionType before =
      builder.getFunctionType(body.getArgumentTypes(), body.getTerminator()->getOperandTypes());
  for (BlockArgument input : body.getArguments())
    copyForWindows(builder, enter(builder, input));
  for (Operation *exit : llvm::filter_to_vector(llvm::make_pointer_range(body), isExit)) {
    isolateOperands(builder, exit);
    for (Value result : exit->getResults())
      enter(builder, result);
  }

  FunctionType after =
      builder.getFunctionType(body.getArgumentTypes(), body.getTerminator()->getOperandTypes());
  function.setType(after);
  function.setAllArgAttrs(
      withPortTypes(function.getAllArgAttrs(), before.getInputs(), after.getInputs()));
  function.setAllResultAttrs(
      withPortTypes(function.getAllResultAttrs(), before.getResults(), after.getResults()));
  eraseDeadOps(function);
}

} // namespace

LogicalResult isolatePorts(ModuleOp module, const CompileOptions &) {
  llvm::for_each(graphsOf(module), isolate);
  return success();
}

} // namespace pumice
