// Turns each group into the dispatch of a kernel:
//
//   graph.group(%x, %w) schedule(...) { ... }  ->  graph.dispatch @conv_0(%x, %w)
//
// 1. Groups with equal keys share one kernel, which is declared for the first of them.
// 2. The schedules' generators build the distinct kernels, in parallel.
// 3. Each group is replaced by a dispatch, with its own sizes and its messages for failed checks.
//
// A group whose schedule has `splits` becomes two dispatches, with partial results between them.

#include "Cost.h"
#include "Generators/Generators.h"
#include "KernelKeys.h"
#include "pumice/Codegen/Passes.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Schedule/Tuning.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace codegen;

/// What a kernel does of its group.
enum class Phase { Whole, Partial, Combination };

/// A group, and a kernel that runs it.
struct Use {
  graph::GroupOp group;
  Coordinates symbols;
  Phase phase;
  func::FuncOp kernel;
};

/// Returns a name for the kernel, such as "conv3x3_add_max". It lists each op that computes once.
std::string describe(graph::GroupOp group) {
  if (group.getKind() == graph::GroupKind::Attention)
    return "attention";
  constexpr size_t kMaxWords = 5;
  llvm::SetVector<std::string, SmallVector<std::string>, std::set<std::string>> words;
  bool isInPrologue = graph::hasAnchor(group);
  for (Operation &op : group.getBody()->without_terminator()) {
    // The many small ops of a prologue would crowd out the product.
    isInPrologue &= graph::roleOf(&op) != graph::Role::Anchor;
    if (isInPrologue && isa<graph::MapOp>(op))
      continue;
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

/// Returns the type of a group's partial results, as a kernel's argument.
MemRefType partialType(graph::GroupOp group) {
  Workload work(group, Workload::Sizes::Bounds);
  int64_t splits = splitsOf(group.getScheduleAttr());
  Layout layout = partialLayout(work, splits);
  return MemRefType::get(partialShape(work, splits), layout.getStorage(), AffineMap(),
                         layout.toAttr());
}

/// A kernel takes the group's inputs, then any partial results, and then any results.
func::FuncOp declareKernel(graph::GroupOp group, Phase phase, size_t number, SymbolTable &symbols) {
  SmallVector<Type> types = llvm::map_to_vector(tensorsOf(group), [](Value tensor) -> Type {
    return MemRefType::get(shapeOf(tensor), elementTypeOf(tensor), AffineMap(),
                           Layout::of(tensor).toAttr());
  });
  if (phase != Phase::Whole)
    types.insert(types.begin() + group.getNumOperands(), partialType(group));
  if (phase == Phase::Partial)
    types.truncate(group.getNumOperands() + 1);
  std::string name = (phase == Phase::Combination ? "combine_" : "") + describe(group);
  auto kernel = func::FuncOp::create(group.getLoc(), name + "_" + std::to_string(number),
                                     FunctionType::get(group.getContext(), types, {}));
  kernel.addEntryBlock();
  symbols.insert(kernel, group->getParentOp()->getIterator());
  return kernel;
}

void defineKernel(Use use, const schema::TargetT &target) {
  auto &[group, symbols, phase, function] = use;
  OpBuilder builder = OpBuilder::atBlockEnd(&function.front());
  kernel::Builder k(builder, function, symbols);
  SmallVector<Value> arguments(function.getArguments());
  Value partials;
  if (phase != Phase::Whole) {
    partials = arguments[group.getNumOperands()];
    arguments.erase(arguments.begin() + group.getNumOperands());
    arguments.resize(group.getNumOperands() + group.getNumResults());
  }
  Evaluator evaluator(k, group, arguments, kernelPreferencesOf(target));
  Workload work(group, Workload::Sizes::Bounds);
  KernelContext context{k, evaluator, work, target.limits->workgroupCount, partials};
  if (phase == Phase::Combination)
    generateCombination(context);
  else
    visitSchedule(group.getScheduleAttr(), [&](auto schedule) {
      generate(context, schedule);
      return true;
    });
  k.create<func::ReturnOp>();
  function->setAttr(graph::kSchedule, group.getScheduleAttr());
}

/// Returns the types that a dispatch gives.
SmallVector<Type> resultTypesOf(graph::GroupOp group, Phase phase) {
  if (phase != Phase::Partial)
    return llvm::map_to_vector(llvm::drop_begin(tensorsOf(group), group.getNumOperands()),
                               [](Value destination) { return destination.getType(); });
  MemRefType type = partialType(group);
  return {RankedTensorType::get(type.getShape(), type.getElementType(), type.getMemorySpace())};
}

} // namespace

LogicalResult generateKernels(ModuleOp module, const CompileOptions &options) {
  SmallVector<graph::GroupOp> groups = graph::groupsOf(module);
  for (graph::GroupOp group : groups)
    if (!group.getScheduleAttr())
      return group.emitOpError("has no schedule yet");

  MLIRContext *context = module.getContext();
  SymbolTable names(module);
  std::map<Phase, DenseMap<Attribute, func::FuncOp>> kernels;
  SmallVector<Use> uses, distinct;
  Offsets offsets = abstractOffsets(groups);
  for (graph::GroupOp group : groups) {
    auto [key, symbols] = KernelKey(group);
    bool isSplit = splitsOf(group.getScheduleAttr()) > 1;
    if (isSplit)
      key = ArrayAttr::get(context, {key, TypeAttr::get(partialType(group))});
    for (Phase phase :
         isSplit ? std::vector{Phase::Partial, Phase::Combination} : std::vector{Phase::Whole}) {
      func::FuncOp &kernel = kernels[phase][key];
      if (!kernel) {
        kernel = declareKernel(group, phase, distinct.size(), names);
        distinct.push_back({group, symbols, phase, kernel});
      }
      if (StringAttr task = group.getTuningKeyAttr(); task && options.tuning)
        options.tuning->noteKernel(task.str(), kernel.getName().str());
      uses.push_back({group, symbols, phase, kernel});
    }
  }
  parallelForEach(context, distinct, [&](const Use &use) { defineKernel(use, options.target); });

  DenseMap<Operation *, int64_t> flags;
  for (const Use &use : distinct)
    flags[use.kernel] = kernel::countFlags(use.kernel);

  IRRewriter rewriter(context);
  Value partials;
  for (auto &[group, symbols, phase, kernel] : uses) {
    for (Index &symbol : symbols)
      symbol = offsets[group].lookup_or(symbol, symbol);
    auto sizes = symbols.empty() ? nullptr : AffineMapAttr::get(graph::toMap(0, symbols, context));
    rewriter.setInsertionPoint(group);
    SmallVector<Value> inputs(group.getInputs());
    if (phase == Phase::Combination)
      inputs.push_back(partials);
    Extents cost = phase == Phase::Combination ? costOfCombining(group, partials) : costOf(group);
    auto dispatch = rewriter.create<graph::DispatchOp>(
        group.getLoc(), resultTypesOf(group, phase), kernel.getName(), inputs, sizes,
        graph::toAttr(cost, context), describeChecks(group, flags.at(kernel)));
    if (phase == Phase::Partial)
      partials = dispatch.getResult(0);
    else
      rewriter.replaceOp(group, dispatch);
  }
  // The kernels have taken over the assertions and the maps of tied results.
  for (func::FuncOp function : graph::graphsOf(module)) {
    for (graph::AssertOp assertion : llvm::make_early_inc_range(function.getOps<graph::AssertOp>()))
      assertion.erase();
    for (graph::AppendOp append : function.getOps<graph::AppendOp>())
      append.removeMapAttr();
    for (graph::AssembleOp whole : function.getOps<graph::AssembleOp>())
      whole.removeMapsAttr();
  }
  return success();
}

} // namespace pumice
