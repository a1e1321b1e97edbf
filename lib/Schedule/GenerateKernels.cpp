// graph.group(%x, %w) schedule(...) { ... }  ->  graph.dispatch @conv_0(%x, %w)
//
// Groups that differ only in their names, weights and symbols share one kernel.

#include "../Tuning/Tasks.h"
#include "Cost.h"
#include "Generators.h"
#include "pumice/Graph/Symbols.h"
#include "pumice/Passes.h"
#include "pumice/Schedule/Policy.h"

namespace pumice {
namespace {

using namespace schedule;

/// Everything that decides a group's kernel.
ArrayAttr structureOf(graph::GroupOp group) {
  SmallVector<Attribute> key = {group.getScheduleAttr(), TypeAttr::get(group.getType())};
  for (Type type : group.getOperandTypes())
    key.push_back(TypeAttr::get(type));
  mlir::Builder b(group.getContext());
  DenseMap<Value, int64_t> numbers;
  for (Value argument : group.getBody()->getArguments())
    numbers.try_emplace(argument, numbers.size());
  for (Operation &op : *group.getBody()) {
    Shape operands = llvm::map_to_vector(op.getOperands(), [&](Value v) { return numbers.at(v); });
    key.append(
        {op.getName().getIdentifier(), op.getAttrDictionary(), b.getDenseI64ArrayAttr(operands)});
    for (Value result : op.getResults()) {
      key.push_back(TypeAttr::get(result.getType()));
      numbers.try_emplace(result, numbers.size());
    }
  }
  return b.getArrayAttr(key);
}

/// The structure with its symbols numbered from 0, and their ranges.
Attribute keyOf(ArrayAttr structure, ArrayRef<Index> symbols) {
  MLIRContext *context = structure.getContext();
  auto numbered = [&](Index symbol) {
    return getAffineSymbolExpr(llvm::find(symbols, symbol) - symbols.begin(), context);
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](AffineMapAttr attribute) {
    AffineMap map = attribute.getValue();
    Coordinates results = llvm::map_to_vector(
        map.getResults(), [&](Index index) { return replaceSymbols(index, numbered); });
    return AffineMapAttr::get(graph::toMap(map.getNumDims(), results, context));
  });
  Shape ranges;
  for (Index symbol : symbols)
    ranges.append({graph::lookUpSymbol(symbol).getMin(), graph::lookUpSymbol(symbol).getMax()});
  return ArrayAttr::get(context,
                        {replacer.replace(structure), DenseI64ArrayAttr::get(context, ranges)});
}

/// A group, and the kernel that runs it.
struct Use {
  graph::GroupOp group;
  Coordinates symbols;
  func::FuncOp kernel;
};

/// Such as "conv3x3_add_max": the ops that do something, each once.
std::string describe(graph::GroupOp group) {
  constexpr size_t kMaxWords = 5;
  llvm::SetVector<std::string, SmallVector<std::string>, std::set<std::string>> words;
  for (Operation &op : group.getBody()->without_terminator()) {
    std::string word = op.getName().stripDialect().str();
    if (auto conv = dyn_cast<graph::ConvOp>(op)) {
      ArrayRef<int64_t> filter = shapeOf(conv.getFilter());
      word = filter[1] == 1 && shapeOf(conv.getInput())[1] > 1 ? "depthwise" : "conv";
      word += llvm::formatv("{0:$[x]}", llvm::make_range(filter.begin() + 2, filter.end()));
    } else if (auto reduce = dyn_cast<graph::ReduceOp>(op)) {
      word += "_" + stringifyEnum(reduce.getCombiner()).str();
    } else if (auto map = dyn_cast<graph::MapOp>(op)) {
      word = stringifyEnum(map.getFunction());
    }
    if (!graph::isView(&op) && !isa<graph::ConstantOp, graph::IndexOp>(op) && word != "cast" &&
        words.size() < kMaxWords)
      words.insert(word);
  }
  return words.empty() ? "copy" : llvm::join(words, "_");
}

func::FuncOp declareKernel(graph::GroupOp group, size_t number, SymbolTable &symbols) {
  SmallVector<Value> tensors(group.getInputs());
  tensors.push_back(group);
  SmallVector<Type> types = llvm::map_to_vector(tensors, [](Value tensor) -> Type {
    return MemRefType::get(shapeOf(tensor), elementTypeOf(tensor), AffineMap(),
                           Layout::of(tensor).toAttr());
  });
  auto kernel = func::FuncOp::create(group.getLoc(), describe(group) + "_" + std::to_string(number),
                                     FunctionType::get(group.getContext(), types, {}));
  kernel.addEntryBlock();
  symbols.insert(kernel, group->getParentOp()->getIterator());
  return kernel;
}

void defineKernel(Use use, const schema::TargetT &target) {
  auto &[group, symbols, function] = use;
  OpBuilder builder = OpBuilder::atBlockEnd(&function.front());
  kernel::Builder k(builder, function, symbols);
  Evaluator evaluator(k, group, function.getArguments(), policyFor(target).leansOnSampler);
  Workload work(group, Workload::Sizes::Bounds);
  KernelContext context{k, evaluator, work, target.limits->workgroupCount};
  TypeSwitch<Attribute>(group.getScheduleAttr())
      .Case<TilesAttr, RowsAttr, MatricesAttr>([&](auto schedule) { generate(context, schedule); });
  k.create<func::ReturnOp>();
  function->setAttr("graph.schedule", group.getScheduleAttr());
}

} // namespace

LogicalResult generateKernels(ModuleOp module, const CompileOptions &options) {
  MLIRContext *context = module.getContext();
  SymbolTable names(module);
  DenseMap<Attribute, func::FuncOp> kernels;
  SmallVector<Use> uses, distinct;
  for (func::FuncOp function : graph::graphsOf(module)) {
    for (auto group : function.getOps<graph::GroupOp>()) {
      if (!group.getScheduleAttr())
        return group.emitOpError("has no schedule yet");
      ArrayAttr structure = structureOf(group);
      llvm::SetVector<Index> symbols;
      graph::collectSymbols(structure, symbols);
      func::FuncOp &kernel = kernels[keyOf(structure, symbols.getArrayRef())];
      if (!kernel) {
        kernel = declareKernel(group, distinct.size(), names);
        distinct.push_back({group, Coordinates(symbols.getArrayRef()), kernel});
      }
      if (options.tuning)
        tuning::noteKernel(group, kernel.getName(), *options.tuning);
      uses.push_back({group, Coordinates(symbols.getArrayRef()), kernel});
    }
  }
  parallelForEach(context, distinct, [&](const Use &use) { defineKernel(use, options.target); });

  IRRewriter rewriter(context);
  for (auto &[group, symbols, kernel] : uses) {
    auto sizes = symbols.empty() ? nullptr : AffineMapAttr::get(graph::toMap(0, symbols, context));
    rewriter.setInsertionPoint(group);
    rewriter.replaceOpWithNewOp<graph::DispatchOp>(group, group.getType(), kernel.getName(),
                                                   group.getInputs(), sizes,
                                                   graph::toAttr(costOf(group), context));
  }
  return success();
}

} // namespace pumice
