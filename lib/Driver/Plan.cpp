#include "Plan.h"

#include "PlanKernels.h"
#include "pumice/Graph/Indices/Messages.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Kernel/SplitDispatch.h"
#include "pumice/State/State.h"
#include "schema/Sizes.h"

namespace pumice {
namespace {

using namespace graph;

Extent onlyExtentOf(AffineMap map) { return extentsOf(map).front(); }

Extent bytesOf(Value value) {
  return extentsOf(value).count() * Layout::of(value).getElementBytes();
}

/// Returns a line for a check's message, with the open dimensions on which the check depends.
std::string describeDimensions(CheckOp check) {
  SmallVector<std::string> sizes;
  for (Index variable : variablesOf(check.getConditionAttr()))
    if (SymbolAttr symbol = lookUpSymbol(variable); symbol.getName())
      sizes.push_back(symbol.getName().str() + "=" +
                      shown(Extent(variable) * symbol.getUnit().value_or(1)));
  if (sizes.empty() || check.getMessage().contains('\n'))
    return "";
  llvm::sort(sizes);
  return "\n  give inputs of other sizes than " + llvm::join(sizes, ", ");
}

/// Writes one entry point's steps, with the functions of branches and loops in line.
class StepWriter {
public:
  StepWriter(ModuleOp module, schema::PlanT &plan, PlanTensors &tensors, Needs &needs,
             KernelNumbers kernelNumbers)
      : symbols(module), plan(plan), tensors(tensors), expressions(tensors.getExpressions()),
        needs(needs), kernelNumbers(std::move(kernelNumbers)) {}

  /// Adds the steps of the model, or of one of its specializations.
  schema::SpecializationT addSpecialization(func::FuncOp function) {
    schema::SpecializationT added{.firstStep = static_cast<uint32_t>(plan.steps.size())};
    if (auto guard = function->getAttrOfType<AffineMapAttr>(kGuard))
      added.guard = expressions.add(onlyExtentOf(guard.getValue()));
    addSteps(function);
    added.steps = plan.steps.size() - added.firstStep;
    return added;
  }

private:
  template <typename Action>
  void addStep(Action action) {
    append(plan.steps).action.Set(std::move(action));
  }

  /// Adds a Branch or a Loop around the steps that `body` adds.
  template <typename Action>
  void addBlock(const Extent &condition, function_ref<void()> body) {
    size_t first = plan.steps.size();
    schema::StepT &head = append(plan.steps);
    body();
    auto count = static_cast<uint32_t>(plan.steps.size() - first - 1);
    head.action.Set(Action{.condition = expressions.add(condition), .steps = count});
    if (schema::LoopT *loop = head.action.AsLoop())
      loop->counted = llvm::none_of(llvm::drop_begin(plan.steps, first + 1), [](const auto &step) {
        return step->action.AsReadSize() || step->action.AsBranch() || step->action.AsLoop();
      });
  }

  void addAssign(int64_t variable, const Extent &value) {
    addStep(schema::AssignT{.variable = expressions.variable(variable),
                            .value = expressions.add(value)});
  }

  /// Copies all of `source`. An empty one gets a step too, so that the life of `into` starts there.
  void addCopy(Value source, Value into, const Extent &offset = 0, bool carries = false) {
    if (sizeOf(into) == 0)
      return;
    schema::CopyT copy{.source = tensors.tensorOf(source, source.getLoc()),
                       .target = tensors.tensorOf(into, into.getLoc()),
                       .bytes = expressions.add(bytesOf(source)),
                       .offset = expressions.add(offset),
                       .carries = carries};
    // The runtime may exchange the two.
    if (uint64_t &from = plan.tensors[copy.source]->bytes, &to = plan.tensors[copy.target]->bytes;
        carries)
      from = to = std::max(from, to);
    addStep(copy);
  }

  void addSteps(func::FuncOp function) {
    for (AssembleOp whole : function.getOps<AssembleOp>())
      for (Value part : whole.getParts())
        tensors.share(part, whole.getResult(), whole.getLoc());
    DenseSet<AffineMap> checked;
    for (Operation &op : function.front())
      TypeSwitch<Operation *>(&op)
          .Case<DispatchOp, BranchOp, LoopOp>([&](auto step) { add(step); })
          .Case([&](ReadSizeOp read) {
            addStep(schema::ReadSizeT{.tensor = tensors.tensorOf(read.getScalar(), read.getLoc()),
                                      .variable = expressions.variable(read.getVariable())});
          })
          .Case([&](AssignOp set) { addAssign(set.getVariable(), onlyExtentOf(set.getValue())); })
          .Case([&](CheckOp check) {
            if (checked.insert(check.getCondition()).second)
              add(check);
          });
  }

  void add(CheckOp check) {
    SmallVector<StringRef> nodes = nodeNames(check.getLoc());
    std::string where = nodes.empty() ? "" : "node '" + nodes[0].str() + "': ";
    MessageParts parts =
        splitMessage(check.getMessage().str() + describeDimensions(check), check.getContext());
    schema::CheckT step{.condition = expressions.add(onlyExtentOf(check.getCondition())),
                        .message = where + parts.texts[0]};
    for (const Extent &extent : parts.extents)
      step.values.push_back(expressions.add(extent));
    step.texts.assign(parts.texts.begin() + 1, parts.texts.end());
    addStep(std::move(step));
  }

  void add(BranchOp op) {
    Extent holds = onlyExtentOf(op.getCondition());
    for (auto [name, condition] :
         {std::pair(op.getWhenTrue(), holds), std::pair(op.getWhenFalse(), 1 - holds)}) {
      auto arm = symbols.lookup<func::FuncOp>(name);
      tensors.share(arm.getArguments(), op.getInputs(), op.getLoc());
      tensors.share(resultsOf(arm), op.getOutputs(), op.getLoc());
      addBlock<schema::BranchT>(condition, [&] { addSteps(arm); });
    }
  }

  // The carried values live in the loop's results during all iterations.
  void add(LoopOp op) {
    auto body = symbols.lookup<func::FuncOp>(op.getCallee());
    size_t carried = op.getCarried();
    ValueRange state = op.getOutputs().take_front(carried);
    tensors.share(body.getArguments().take_front(carried), state, op.getLoc());
    tensors.share(body.getArguments().drop_front(carried), op.getInputs().drop_front(carried),
                  op.getLoc());
    for (auto [first, held] : llvm::zip(op.getInputs(), state))
      addCopy(first, held);

    Extent done(getAffineSymbolExpr(op.getVariable(), op.getContext()));
    addBlock<schema::LoopT>(onlyExtentOf(op.getCondition()), [&] {
      addSteps(body);
      for (auto [number, next, result] : llvm::enumerate(resultsOf(body), op.getOutputs()))
        if (sizeOf(next) > 0)
          addCopy(next, result, number < carried ? 0 : done * bytesOf(next), number < carried);
      addAssign(op.getVariable(), done + 1);
    });
  }

  void add(DispatchOp op) {
    auto function = symbols.lookup<func::FuncOp>(op.getKernel());
    Extents sizes = op.getSizes() ? extentsOf(*op.getSizes()) : Extents();
    if (auto repeats = op->getAttrOfType<AffineMapAttr>(kRepeats))
      return addRepeated(describe(op, function, sizes), sizes.back(),
                         onlyExtentOf(repeats.getValue()), op.getContext());
    std::optional<kernel::SplitDispatch> split = kernel::SplitDispatch::of(function);
    if (!split)
      return addStep(describe(op, function, sizes));
    sizes.resize(split->size + 1);
    for (int64_t part : llvm::seq(split->count)) {
      sizes.back() = part;
      schema::DispatchT dispatch = describe(op, function, sizes);
      dispatch.offsets.resize(dispatch.tensors.size());
      dispatch.offsets[split->argument] = part * split->partBytes;
      addStep(std::move(dispatch));
    }
  }

  void addRepeated(schema::DispatchT dispatch, const Extent &counter, const Extent &count,
                   MLIRContext *context) {
    int64_t variable = cast<AffineSymbolExpr>(counter.toIndex(context)).getPosition();
    addAssign(variable, 0);
    addBlock<schema::LoopT>(count - counter, [&] {
      addStep(std::move(dispatch));
      addAssign(variable, counter + 1);
    });
  }

  schema::DispatchT describe(DispatchOp op, func::FuncOp function, const Extents &sizes) {
    schema::DispatchT dispatch;
    dispatch.kernel = kernelNumbers.at(function);
    bindTensors(dispatch, op, function);
    ArrayRef<schema::BindingKind> bindings = plan.kernels[dispatch.kernel]->bindings;
    for (int64_t record : llvm::seq<int64_t>(llvm::count(bindings, schema::BindingKind::Sizes))) {
      Extents part = sizes.part(record * schema::kMaxRank, (record + 1) * schema::kMaxRank);
      dispatch.tensors.push_back(tensors.recordOf(part, op.getContext()));
    }
    if (llvm::is_contained(bindings, schema::BindingKind::Flags)) {
      // Each binding names a tensor, though that of the flags is never touched.
      dispatch.tensors.push_back(dispatch.tensors.front());
      if (ArrayAttr checks = op.getChecksAttr())
        for (StringRef message : checks.getAsValueRange<StringAttr>())
          dispatch.checks.push_back(spellMessage(message, op.getContext()));
      dispatch.checks.resize(kernel::countFlags(function),
                             "a check in the kernel '" + function.getName().str() + "' failed");
    }
    if (!dispatch.offsets.empty())
      dispatch.offsets.resize(dispatch.tensors.size());

    kernel::LaunchAttr launch = kernel::launchOf(function);
    dispatch.groupsX = launch.getGroupsAlong(0);
    dispatch.groupsY = launch.getGroupsAlong(1);
    dispatch.groupsZ = launch.getGroupsAlong(2);
    if (AffineMapAttr needed = launch.getNeeded())
      dispatch.groups = expressions.add(
          Extent(needed.getValue().getResult(0).replaceSymbols(op.getSizes()->getResults())));
    if (std::optional<AffineMap> cost = op.getCost()) {
      dispatch.operations = expressions.add(extentsOf(*cost)[0]);
      dispatch.traffic = expressions.add(extentsOf(*cost)[1]);
    }
    for (StringRef node : nodeNames(op.getLoc()))
      dispatch.nodes.push_back(node.str());
    return dispatch;
  }

  void bindTensors(schema::DispatchT &dispatch, DispatchOp op, func::FuncOp function) {
    auto values = llvm::to_vector(llvm::concat<Value>(op.getInputs(), op.getOutputs()));
    for (BlockArgument argument : function.getArguments()) {
      int64_t number = argument.getArgNumber();
      if (auto part = function.getArgAttrOfType<DenseI64ArrayAttr>(number, kernel::kPart)) {
        dispatch.offsets.resize(number);
        dispatch.offsets.push_back(part[1]);
        number = part[0];
      }
      dispatch.tensors.push_back(tensors.tensorOf(values[number], op.getLoc()));
      if (kernel::isWritten(argument) != (number >= op.getNumOperands()))
        needs.refuse(op.getLoc(),
                     "the kernel must write each of its results, and none of its inputs");
    }
  }

  SymbolTable symbols;
  schema::PlanT &plan;
  PlanTensors &tensors;
  Expressions &expressions;
  Needs &needs;
  KernelNumbers kernelNumbers;
};

} // namespace

LogicalResult PlanBuilder::addEntry(StringRef name, ModuleOp module, StringRef kernelPrefix) {
  loadSymbols(module);
  FailureOr<KernelNumbers> numbers = addKernels(module, target, plan, needs);
  if (failed(numbers))
    return failure();
  for (uint32_t kernel : llvm::make_second_range(*numbers))
    plan.kernels[kernel]->name.insert(0, kernelPrefix);

  schema::EntryT &entry = append(plan.entries);
  entry.name = name;
  tensors.beginEntry(entry, module.getContext());
  StepWriter writer(module, plan, tensors, needs, std::move(*numbers));
  func::FuncOp model = getModel(module);
  tensors.addInputs(model);
  tensors.addStates(model);
  // A specialization has the model's ports. Its other tensors share the arena with the model's,
  // because their steps come at different places in the plan.
  for (func::FuncOp function : specializationsOf(module)) {
    tensors.addStates(function);
    tensors.share(function.getArguments(), model.getArguments(), function.getLoc());
    tensors.share(resultsOf(function), resultsOf(model), function.getLoc());
    append(entry.specializations, writer.addSpecialization(function));
  }
  append(entry.specializations, writer.addSpecialization(model));
  tensors.addOutputs(model);
  return success(needs.areMet());
}

schema::PlanT PlanBuilder::take() {
  plan.needs = needs.take();
  return std::move(plan);
}

} // namespace pumice
