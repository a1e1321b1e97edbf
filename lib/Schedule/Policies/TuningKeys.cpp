#include "TuningKeys.h"

#include "pumice/Graph/Indices/Symbols.h"

#include "llvm/Support/xxhash.h"

namespace pumice::schedule {
namespace {

using namespace graph;

bool isWeight(Value tensor) { return tensor.getDefiningOp<WeightOp>(); }

/// A function of the group alone. An argument has no layout only if the schedule is to choose it.
OwningOpRef<func::FuncOp> isolate(GroupOp group) {
  OpBuilder builder(group.getContext());
  auto function = func::FuncOp::create(builder.getUnknownLoc(), "main",
                                       builder.getFunctionType(group.getOperandTypes(), {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  builder.clone(*group)->setOperands(function.getArguments());
  builder.create<func::ReturnOp>(function.getLoc());
  for (auto [input, argument] : llvm::zip_equal(group.getInputs(), function.getArguments()))
    if (!isWeight(input))
      Layout::of(input).applyTo(argument);
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(), {}));
  return function;
}

/// Numbers the symbols in the order of their use, and returns them in that order.
llvm::SetVector<Index> renumberInOrder(Operation *op) {
  llvm::SetVector<Index> symbols;
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](AffineMapAttr map) {
    collectSymbols(map, symbols);
    return renumberSymbols(map, symbols.getArrayRef());
  });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return symbols;
}

} // namespace

std::string tuningKeyOf(GroupOp group, const Workload &work, const CompileOptions &options) {
  OwningOpRef<func::FuncOp> function = isolate(group);
  // A weight that groups share has the layout that the first one's schedule gave it.
  for (auto [input, argument] : llvm::zip_equal(group.getInputs(), function->getArguments()))
    if (isWeight(input))
      argument.setType(tensorType(extentsOf(input), elementTypeOf(input)));
  function->setType(
      FunctionType::get(group.getContext(), function->front().getArgumentTypes(), {}));
  // The layouts show what the mark has led to.
  auto copy = cast<GroupOp>(function->front().front());
  copy.removeWideAttr();
  copy.removeKindAttr();
  copy.removeStoreMapAttr();
  copy->walk([](Operation *op) { op->setDiscardableAttrs(ArrayRef<NamedAttribute>()); });
  // A literal may be a weight of one element.
  function->walk([](ConstantOp literal) {
    literal.setValueAttr(cast<ElementsAttr>(mlir::Builder(literal).getZeroAttr(literal.getType())));
  });
  llvm::SetVector<Index> symbols = renumberInOrder(*function);

  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, OpPrintingFlags().useLocalScope().assumeVerified());
  for (Index symbol : symbols)
    stream << " " << lookUpSymbol(symbol).getMin() << ".." << lookUpSymbol(symbol).getMax();
  // The type that weights are stored and multiplied in.
  if (!keepsFp32(group))
    stream << " " << storageType(elementTypeOf(group), options.precision);
  if (options.accumulate == Precision::FP16 && work.multipliesHalves)
    stream << " half_sums";
  return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true, /*Width=*/16);
}

std::string sourceOf(GroupOp group) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(group.getContext()));
  module->push_back(isolate(group).release());
  storeSymbols(*module);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().useLocalScope().assumeVerified());
  return text;
}

} // namespace pumice::schedule
