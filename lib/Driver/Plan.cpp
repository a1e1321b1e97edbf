#include "Plan.h"

#include "Expressions.h"
#include "Needs.h"
#include "pumice/Graph/Symbols.h"
#include "pumice/Kernel/Turns.h"
#include "schema/Container.h"
#include "schema/Sizes.h"

namespace pumice {
namespace {

using namespace graph;

schema::DataType dataTypeOf(Type type) {
  using enum schema::DataType;
  if (isa<FloatType>(type))
    return type.isF16() ? F16 : type.isBF16() ? BF16 : F32;
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return Bool;
  case 8:
    return type.isUnsignedInteger() ? U8 : I8;
  case 16:
    return type.isUnsignedInteger() ? U16 : I16;
  case 32:
    return type.isUnsignedInteger() ? U32 : I32;
  default:
    return type.isUnsignedInteger() ? U64 : I64;
  }
}

schema::BindingKind bindingOf(Value argument) {
  using enum schema::BindingKind;
  if (Layout::of(argument).isImage())
    return kernel::isWritten(argument) ? StorageImage : SampledImage;
  return kernel::isWritten(argument) ? WriteBuffer : ReadBuffer;
}

template <typename T>
T &appendTo(std::vector<std::unique_ptr<T>> &list) {
  return *list.emplace_back(std::make_unique<T>());
}

/// The type in which a function's caller sees a port.
Type portType(Value value, Attribute stated) {
  return stated ? cast<TypeAttr>(stated).getValue() : value.getType();
}

Extent onlyExtentOf(AffineMap map) { return extentsOf(map).front(); }

OperandRange resultsOf(func::FuncOp function) {
  return function.front().getTerminator()->getOperands();
}

class Planner {
public:
  Planner(ModuleOp module, const Target &target)
      : module(module), symbols(module), target(target), needs(target),
        expressions(plan.header, module.getContext()) {}

  FailureOr<Plan> run() {
    if (failed(addKernels()))
      return failure();
    func::FuncOp model = getModel(module);
    for (auto [number, input] : llvm::enumerate(model.getArguments()))
      addPort(plan.header.inputs, input, "input", model.getArgAttrDict(number));
    addSteps(model);
    for (auto [number, output] : llvm::enumerate(resultsOf(model)))
      addPort(plan.header.outputs, output, "output", model.getResultAttrDict(number));
    plan.header.needs = needs.take();
    if (!plan.header.needs)
      return failure();
    return std::move(plan);
  }

private:
  LogicalResult addKernels() {
    SmallVector<func::FuncOp> functions = kernel::kernelsOf(module);
    std::vector<spirv::Binary> binaries(functions.size());
    auto emit = [&](size_t number) -> LogicalResult {
      FailureOr<spirv::Binary> binary = spirv::emit(functions[number]);
      if (succeeded(binary))
        binaries[number] = std::move(*binary);
      return binary;
    };
    if (target.backend == schema::Backend::Vulkan &&
        failed(failableParallelForEachN(module.getContext(), 0, functions.size(), emit)))
      return failure();
    for (auto [function, binary] : llvm::zip_equal(functions, binaries))
      addKernel(function, binary);
    return success();
  }

  void addKernel(func::FuncOp function, spirv::Binary &binary) {
    kernelNumbers[function] = plan.header.kernels.size();
    kernel::LaunchAttr launch = kernel::launchOf(function);
    schema::KernelT &kernel = appendTo(plan.header.kernels);
    kernel.name = function.getName();
    kernel.spirv = std::move(binary.words);
    kernel.workgroupSize = launch.getThreads();
    kernel.subgroupSize = launch.getSubgroupSize();
    llvm::append_range(kernel.bindings, llvm::map_range(function.getArguments(), bindingOf));
    kernel.bindings.insert(kernel.bindings.end(), kernel::countSizeRecords(function),
                           schema::BindingKind::Sizes);
    if (Attribute schedule = function->getAttr("graph.schedule")) {
      llvm::raw_string_ostream text(kernel.schedule);
      schedule.print(text);
      kernel.schedule.erase(0, kernel.schedule.find('.') + 1);
    }
    needs.add(function, kernel, binary);
  }

  uint32_t addTensor(const Extents &extents) {
    schema::TensorT &tensor = appendTo(plan.header.tensors);
    llvm::append_range(tensor.shape, extents.bounds());
    tensor.extents = expressions.addVarying(extents);
    return plan.header.tensors.size() - 1;
  }

  uint32_t tensorOf(Value value, Location user) {
    if (auto known = tensorNumbers.find(value); known != tensorNumbers.end() && sizeOf(value) > 0)
      return known->second;

    uint32_t number = tensorNumbers[value] = addTensor(extentsOf(value));
    Layout layout = Layout::of(value);
    needs.add(layout, user);
    schema::TensorT &tensor = *plan.header.tensors.back();
    tensor.scope = layout.getScope();
    tensor.type = dataTypeOf(layout.getStorage());
    tensor.bytes = layout.getByteSize();
    if (layout.isImage()) {
      Shape shape = layout.getImageShape();
      std::tie(tensor.layers, tensor.height, tensor.width) = std::tie(shape[0], shape[1], shape[2]);
    }
    if (auto weight = value.getDefiningOp<WeightOp>(); weight && tensor.bytes > 0) {
      tensor.weightOffset = plan.weightBytes;
      plan.weights.push_back({weight, plan.weightBytes});
      plan.weightBytes = llvm::alignTo(plan.weightBytes + tensor.bytes, schema::kWeightAlignment);
    }
    return number;
  }

  /// Puts each of `values` in the memory of its counterpart.
  void share(ValueRange values, ValueRange counterparts, Location user) {
    for (auto [value, counterpart] : llvm::zip_equal(values, counterparts)) {
      uint32_t number = tensorOf(counterpart, user);
      tensorNumbers[value] = number;
      uint64_t &bytes = plan.header.tensors[number]->bytes;
      bytes = std::max<uint64_t>(bytes, Layout::of(value).getByteSize());
      needs.add(Layout::of(value), user);
    }
  }

  void addPort(std::vector<std::unique_ptr<schema::PortT>> &ports, Value value, StringRef role,
               DictionaryAttr facts) {
    auto name = facts ? facts.getAs<StringAttr>(kPortName) : nullptr;
    std::string numbered = (role + Twine(ports.size())).str();
    Extents extents = extentsOf(portType(value, facts ? facts.get(kPortType) : nullptr));
    schema::PortT &port = appendTo(ports);
    port.name = name ? name.str() : numbered;
    port.type = dataTypeOf(elementTypeOf(value));
    llvm::append_range(port.shape, extents.bounds());
    port.extents = expressions.addVarying(extents);
    port.tensor = tensorOf(value, value.getLoc());
    // The product of the bounds may be more than the bound of the product.
    uint64_t &bytes = plan.header.tensors[port.tensor]->bytes;
    bytes = std::max<uint64_t>(bytes,
                               Layout::dense(extents.bounds(), elementTypeOf(value)).getByteSize());
  }

  template <typename Action>
  void addStep(Action action) {
    appendTo(plan.header.steps).action.Set(std::move(action));
  }

  /// Adds a Branch or a Loop around the steps that `body` adds.
  template <typename Action>
  void addBlock(const Extent &condition, function_ref<void()> body) {
    size_t first = plan.header.steps.size();
    plan.header.steps.push_back(std::make_unique<schema::StepT>());
    body();
    auto count = static_cast<uint32_t>(plan.header.steps.size() - first - 1);
    plan.header.steps[first]->action.Set(
        Action{.condition = expressions.add(condition), .steps = count});
  }

  void addAssign(int64_t variable, const Extent &value) {
    addStep(schema::AssignT{.variable = expressions.variable(variable),
                            .value = expressions.add(value)});
  }

  void addCopy(Value source, Value into, const Extent &bytes, const Extent &offset = 0) {
    if (sizeOf(source) > 0 && sizeOf(into) > 0)
      addStep(schema::CopyT{.source = tensorOf(source, source.getLoc()),
                            .target = tensorOf(into, into.getLoc()),
                            .bytes = expressions.add(bytes),
                            .offset = expressions.add(offset)});
  }

  static Extent bytesOf(Value value) {
    return extentsOf(value).count() * Layout::of(value).getElementBytes();
  }

  void addSteps(func::FuncOp function) {
    DenseSet<AffineMap> checked;
    for (Operation &op : function.front())
      TypeSwitch<Operation *>(&op)
          .Case<DispatchOp, BranchOp, LoopOp>([&](auto step) { add(step); })
          .Case([&](ReadSizeOp read) {
            addStep(schema::ReadSizeT{.tensor = tensorOf(read.getScalar(), read.getLoc()),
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
    addStep(schema::CheckT{.condition = expressions.add(onlyExtentOf(check.getCondition())),
                           .message = where + check.getMessage().str()});
  }

  void add(BranchOp op) {
    Extent holds = onlyExtentOf(op.getCondition());
    for (auto [name, condition] :
         {std::pair(op.getWhenTrue(), holds), std::pair(op.getWhenFalse(), 1 - holds)}) {
      auto arm = symbols.lookup<func::FuncOp>(name);
      share(arm.getArguments(), op.getInputs(), op.getLoc());
      share(resultsOf(arm), op.getOutputs(), op.getLoc());
      addBlock<schema::BranchT>(condition, [&] { addSteps(arm); });
    }
  }

  // The loop's results hold the carried values all along.
  void add(LoopOp op) {
    auto body = symbols.lookup<func::FuncOp>(op.getCallee());
    size_t carried = op.getCarried();
    ValueRange state = op.getOutputs().take_front(carried);
    share(body.getArguments().take_front(carried), state, op.getLoc());
    share(body.getArguments().drop_front(carried), op.getInputs().drop_front(carried), op.getLoc());
    for (auto [first, held] : llvm::zip(op.getInputs(), state))
      addCopy(first, held, bytesOf(first));

    Extent done(getAffineSymbolExpr(op.getVariable(), op.getContext()));
    addBlock<schema::LoopT>(onlyExtentOf(op.getCondition()), [&] {
      addSteps(body);
      for (auto [number, next, result] : llvm::enumerate(resultsOf(body), op.getOutputs()))
        addCopy(next, result, bytesOf(next), number < carried ? 0 : done * bytesOf(next));
      addAssign(op.getVariable(), done + 1);
    });
  }

  void add(DispatchOp op) {
    auto function = symbols.lookup<func::FuncOp>(op.getKernel());
    Extents sizes = op.getSizes() ? extentsOf(*op.getSizes()) : Extents();
    std::optional<kernel::Turns> turns = kernel::Turns::of(function);
    if (!turns)
      return addStep(describe(op, function, sizes));
    sizes.resize(turns->size + 1);
    for (int64_t turn : llvm::seq(turns->count)) {
      sizes.back() = turn;
      schema::DispatchT dispatch = describe(op, function, sizes);
      dispatch.offsets.resize(dispatch.tensors.size());
      dispatch.offsets[turns->argument] = turn * turns->partBytes;
      addStep(std::move(dispatch));
    }
  }

  schema::DispatchT describe(DispatchOp op, func::FuncOp function, const Extents &sizes) {
    schema::DispatchT dispatch;
    dispatch.kernel = kernelNumbers.at(function);
    bindTensors(dispatch, op, function);
    for (int64_t record : llvm::seq(kernel::countSizeRecords(function)))
      dispatch.tensors.push_back(
          recordOf(sizes.part(record * schema::kMaxRank, (record + 1) * schema::kMaxRank)));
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
    auto tensors = llvm::to_vector(llvm::concat<Value>(op.getInputs(), op.getOutputs()));
    for (BlockArgument argument : function.getArguments()) {
      int64_t number = argument.getArgNumber();
      if (auto part = function.getArgAttrOfType<DenseI64ArrayAttr>(number, kernel::kPart)) {
        dispatch.offsets.resize(number);
        dispatch.offsets.push_back(part[1]);
        number = part[0];
      }
      dispatch.tensors.push_back(tensorOf(tensors[number], op.getLoc()));
      if (kernel::isWritten(argument) != (number >= op.getNumOperands()))
        needs.refuse(op.getLoc(),
                     "the kernel must write each of its results, and none of its inputs");
    }
  }

  /// A tensor without memory, whose sizes are these.
  uint32_t recordOf(const Extents &sizes) {
    auto [entry, isNew] = records.try_emplace(toAttr(sizes, module.getContext()));
    if (isNew)
      entry->second = addTensor(sizes);
    return entry->second;
  }

  ModuleOp module;
  SymbolTable symbols;
  const Target &target;
  Plan plan;
  Needs needs;
  Expressions expressions;
  DenseMap<Operation *, uint32_t> kernelNumbers;
  DenseMap<Value, uint32_t> tensorNumbers;
  DenseMap<Attribute, uint32_t> records;
};

} // namespace

FailureOr<Plan> makePlan(ModuleOp module, const Target &target) {
  return Planner(module, target).run();
}

} // namespace pumice
