// A port is an argument or a result of a function. It is a dense buffer of the model's own element
// type. This pass adds the copies that keep ports from slowing or breaking the kernels next to
// them:
//
//   conv(input)        ->  conv(copy(input))      A convolution wants its channels packed.
//   return input       ->  return copy(input)     Every output needs memory of its own.
//   return reshape(x)  ->  return x               The port's type records the shape.
//   return narrow      ->  return flatten(narrow) One thread must own each 32-bit word.
//
// With open sizes, a port is dense in the run's sizes, but other tensors are laid out for the upper
// bounds. Such a port becomes a flat tensor, which is reshaped on the way in and out.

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

/// Whether a row-major layout for the upper bounds leaves no gaps, because only the outermost
/// extent varies.
bool isGapless(Value value) {
  Extents extents = extentsOf(value);
  const Extent *outermost = llvm::find_if(extents, [](const Extent &each) { return each != 1; });
  return sizeOf(value) == 0 || outermost == extents.end() ||
         extents.part(outermost - extents.begin() + 1).areFixed();
}

/// Flattens an incoming port if its layout would have gaps. Returns the value that its readers now
/// use.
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

/// Whether the tensor's kernel will store whole vec4s along the last axis. A convolution or a
/// pooling would store them along its channels.
bool isWrittenInVec4s(Value value) {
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

/// Returns the type in which a tensor is copied to its port. A map whose planes are whole vec4s
/// keeps a row for each channel, so that a thread can load several channels at once. Any other is
/// flat.
Type exitType(Value value) {
  Extents extents = extentsOf(value);
  if (extents.size() < 4 || !extents.areFixed() || extents.part(2).count() % kComponents != 0)
    return flatType(value);
  return tensorType({extents[0], extents[1], extents.part(2).count()}, elementTypeOf(value));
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
        elementBytes(elementTypeOf(value)) < 4 && rankOf(value) != 1 && !isWrittenInVec4s(value);
    bool returns = isa<func::ReturnOp>(exit);
    if (!isGapless(value) || (isNarrow && (isComputed || returns)))
      value =
          copy(builder, originOfTensor(value).create<ReshapeOp>(builder, exitType(value), value));
    else if (returns && (!isComputed || !returned.insert(value).second))
      value = copy(builder, value);
    use.set(value);
  }
}

/// Returns the ports' attributes, with the original type recorded for each port that was flattened.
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

} // namespace

void isolatePorts(func::FuncOp function, const CompileOptions &) {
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

  updateSignature(function);
  function.setAllArgAttrs(
      withPortTypes(function.getAllArgAttrs(), before.getInputs(), function.getArgumentTypes()));
  function.setAllResultAttrs(
      withPortTypes(function.getAllResultAttrs(), before.getResults(), function.getResultTypes()));
  eraseDeadOps(function);
}

} // namespace pumice
