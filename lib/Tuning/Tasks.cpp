// Finds each group's key, and its schedule among the tuned ones.

#include "Tasks.h"

#include "../Schedule/Candidates.h"
#include "pumice/Graph/Symbols.h"

#include "llvm/Support/xxhash.h"

namespace pumice::tuning {
namespace {

using namespace graph;

/// Carries a group's key from one pass to the next.
constexpr StringLiteral kKey = "graph.key";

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
llvm::SetVector<Index> renumberSymbols(Operation *op) {
  MLIRContext *context = op->getContext();
  llvm::SetVector<Index> symbols;
  auto numbered = [&](Index symbol) {
    return getAffineSymbolExpr(llvm::find(symbols, symbol) - symbols.begin(), context);
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](AffineMapAttr attribute) {
    collectSymbols(attribute, symbols);
    AffineMap map = attribute.getValue();
    Coordinates results = llvm::map_to_vector(
        map.getResults(), [&](Index index) { return replaceSymbols(index, numbered); });
    return AffineMapAttr::get(toMap(map.getNumDims(), results, context));
  });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return symbols;
}

/// Users' files hold these keys: a change to the hashed text, or to the syntax of an op in it,
/// orphans their records. A test pins some.
std::string keyOf(GroupOp group, const schedule::Workload &work, const CompileOptions &options) {
  OwningOpRef<func::FuncOp> function = isolate(group);
  // A weight that groups share has the layout that the first one's schedule gave it.
  for (auto [input, argument] : llvm::zip_equal(group.getInputs(), function->getArguments()))
    if (isWeight(input))
      argument.setType(tensorType(extentsOf(input), elementTypeOf(input)));
  function->setType(
      FunctionType::get(group.getContext(), function->front().getArgumentTypes(), {}));
  // A literal may be a weight of one element.
  function->walk([](ConstantOp literal) {
    literal.setValueAttr(cast<ElementsAttr>(mlir::Builder(literal).getZeroAttr(literal.getType())));
  });
  llvm::SetVector<Index> symbols = renumberSymbols(*function);

  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, OpPrintingFlags().useLocalScope().assumeVerified());
  for (Index symbol : symbols)
    stream << " " << lookUpSymbol(symbol).getMin() << ".." << lookUpSymbol(symbol).getMax();
  // The type that weights are stored and multiplied in.
  if (!isKeptInFp32(group.getLoc()))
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
  // Locations mark what is kept in fp32.
  module->print(stream, OpPrintingFlags().useLocalScope().assumeVerified().enableDebugInfo());
  return text;
}

void noteTypicalSizes(MLIRContext *context, Tuning &tuning) {
  for (auto [number, entry] : llvm::enumerate(context->getLoadedDialect<GraphDialect>()->symbols))
    if (StringAttr name = cast<SymbolAttr>(entry).getName())
      tuning.typicalSizes[name.str()] =
          schedule::typicalSizes({Extent(getAffineSymbolExpr(number, context))}, context)[0];
}

/// Null for text that is no attribute.
Attribute parseQuietly(StringRef text, MLIRContext *context) {
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  return parseAttribute(text, context);
}

} // namespace

Attribute choose(GroupOp group, const schedule::Workload &work, Attribute byPolicy,
                 const CompileOptions &options) {
  Tuning &tuning = *options.tuning;
  std::string key = keyOf(group, work, options);
  auto [entry, isNew] = tuning.tasks.try_emplace(key, TuningTask{.key = key});
  if (isNew && tuning.listsCandidates) {
    TuningTask &task = entry->second;
    task.source = sourceOf(group);
    task.options = {.target = options.target,
                    .precision = options.precision,
                    .accumulate = options.accumulate,
                    .storage = options.storage};
    for (Attribute candidate : schedule::listCandidates(work, byPolicy, options)) {
      llvm::raw_string_ostream text(task.schedules.emplace_back());
      candidate.print(text);
    }
    noteTypicalSizes(work.context, tuning);
  }
  group->setDiscardableAttr(kKey, StringAttr::get(work.context, key));

  auto record = tuning.schedules.find(key);
  if (record == tuning.schedules.end())
    return byPolicy;
  Attribute tuned = parseQuietly(record->second, work.context);
  if (tuned && schedule::mayReplace(tuned, work, options))
    return tuned;
  tuning.outdated.insert(key);
  return byPolicy;
}

void noteKernel(GroupOp group, StringRef kernel, Tuning &tuning) {
  if (auto key = group->getAttrOfType<StringAttr>(kKey))
    tuning.tasks.at(key.str()).kernels.insert(kernel.str());
}

} // namespace pumice::tuning
