// graph.group(%x, %w) schedule(...) { ... }  ->  graph.dispatch @conv_0(%x, %w)
//
// Groups that differ only in their names and weights share one kernel.

#include "Generators.h"
#include "pumice/Passes.h"

namespace pumice {
namespace {

using namespace schedule;

/// Everything that decides a group's kernel. Types and attributes are unique, so their addresses
/// do.
std::vector<const void *> keyOf(graph::GroupOp group) {
  std::vector<const void *> key = {group.getScheduleAttr().getAsOpaquePointer(),
                                   group.getType().getAsOpaquePointer()};
  for (Type type : group.getOperandTypes())
    key.push_back(type.getAsOpaquePointer());
  mlir::Builder b(group.getContext());
  DenseMap<Value, int64_t> numbers;
  for (Value argument : group.getBody()->getArguments())
    numbers.try_emplace(argument, numbers.size());
  for (Operation &op : *group.getBody()) {
    Shape operands = llvm::map_to_vector(op.getOperands(), [&](Value v) { return numbers.at(v); });
    key.insert(key.end(),
               {op.getName().getAsOpaquePointer(), op.getAttrDictionary().getAsOpaquePointer(),
                b.getDenseI64ArrayAttr(operands).getAsOpaquePointer()});
    for (Value result : op.getResults()) {
      key.push_back(result.getType().getAsOpaquePointer());
      numbers.try_emplace(result, numbers.size());
    }
  }
  return key;
}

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
    if (!graph::isView(&op) && !isa<graph::ConstantOp>(op) && word != "cast" &&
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

void defineKernel(func::FuncOp function, graph::GroupOp group, const schema::TargetT &target) {
  OpBuilder builder = OpBuilder::atBlockEnd(&function.front());
  kernel::Builder k(builder, function);
  Evaluator evaluator(k, group, function.getArguments());
  Workload work(group);
  KernelContext context{k, evaluator, work, target.limits->workgroupCount};
  TypeSwitch<Attribute>(group.getScheduleAttr())
      .Case<TilesAttr, RowsAttr, MatricesAttr>([&](auto schedule) { generate(context, schedule); });
  k.create<func::ReturnOp>();
  function->setAttr("graph.schedule", group.getScheduleAttr());
}

} // namespace

LogicalResult generateKernels(ModuleOp module, const CompileOptions &options) {
  SymbolTable symbols(module);
  std::map<std::vector<const void *>, func::FuncOp> kernels;
  SmallVector<std::pair<func::FuncOp, graph::GroupOp>> groups, distinct;
  for (auto group : graph::getModel(module).getOps<graph::GroupOp>()) {
    if (!group.getScheduleAttr())
      return group.emitOpError("has no schedule yet");
    func::FuncOp &kernel = kernels[keyOf(group)];
    if (!kernel) {
      kernel = declareKernel(group, distinct.size(), symbols);
      distinct.emplace_back(kernel, group);
    }
    groups.emplace_back(kernel, group);
  }
  parallelForEach(module.getContext(), distinct,
                  [&](auto pair) { defineKernel(pair.first, pair.second, options.target); });

  IRRewriter rewriter(module.getContext());
  for (auto [kernel, group] : groups) {
    rewriter.setInsertionPoint(group);
    rewriter.replaceOpWithNewOp<graph::DispatchOp>(group, group.getType(), kernel.getName(),
                                                   group.getInputs());
  }
  return success();
}

} // namespace pumice
