#include "Plan.h"

#include "pumice/Passes.h"
#include "pumice/SPIRV/Emit.h"
#include "pumice/Target/Target.h"
#include "schema/Container.h"

namespace pumice {
namespace {

using namespace graph;
using schema::LimitsT;

schema::DataType dataTypeOf(Type type) {
  using enum schema::DataType;
  if (isa<FloatType>(type))
    return type.isF16() ? F16 : F32;
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return Bool;
  case 8:
    return type.isUnsignedInteger() ? U8 : I8;
  case 16:
    return type.isUnsignedInteger() ? U16 : I16;
  case 32:
    return I32;
  default:
    return I64;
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

class Planner {
public:
  Planner(ModuleOp module, const Target &target)
      : module(module), target(target), needs(*(plan.header.needs = std::make_unique<Target>())) {
    needs.name = target.name;
    needs.backend = target.backend;
    needs.family = target.family;
    needs.vulkanVersion = std::min(target.vulkanVersion, 11U);
    needs.limits = std::make_unique<LimitsT>();
  }

  FailureOr<Plan> run() {
    if (failed(addKernels()))
      return failure();
    func::FuncOp model = getModel(module);
    for (BlockArgument input : model.getArguments())
      addPort(plan.header.inputs, input, "input",
              model.getArgAttrOfType<StringAttr>(input.getArgNumber(), kPortName));
    for (auto dispatch : model.getOps<DispatchOp>())
      addDispatch(dispatch);
    for (OpOperand &output : model.front().getTerminator()->getOpOperands())
      addPort(plan.header.outputs, output.get(), "output",
              model.getResultAttrOfType<StringAttr>(output.getOperandNumber(), kPortName));
    if (!fits)
      return failure();
    return std::move(plan);
  }

private:
  /// Reports the first thing that does not fit.
  void refuse(Location location, const Twine &what) {
    if (std::exchange(fits, false))
      emitUnsupported(location) << what;
  }

  template <typename T>
  void use(T LimitsT::*limit, int64_t amount, Location location, StringRef unit) {
    if (static_cast<uint64_t>(amount) > *target.limits.*limit)
      refuse(location,
             "this needs " + Twine(amount) + " " + unit + ", but the target '" + target.name +
                 "' allows " + Twine(*target.limits.*limit) +
                 "\n  compile for a device that allows more, or make the tensors smaller");
    *needs.limits.*limit = std::max(*needs.limits.*limit, static_cast<T>(amount));
  }

  void use(const spirv::Binary &binary, Location location) {
    use(&LimitsT::sharedMemoryBytes, binary.sharedBytes, location, "bytes of shared memory");
    for (schema::Feature feature : binary.features) {
      if (!hasFeature(target, feature))
        refuse(location, Twine("the target lacks the feature ") + EnumNameFeature(feature));
      if (!hasFeature(needs, feature))
        needs.features.push_back(feature);
    }
    for (auto [m, n, k] : binary.matrixShapes) {
      schema::MatrixShapeT shape{{},
                                 static_cast<uint32_t>(m),
                                 static_cast<uint32_t>(n),
                                 static_cast<uint32_t>(k),
                                 schema::DataType::F16,
                                 schema::DataType::F32};
      auto lists = [&](const Target &in) {
        return llvm::is_contained(llvm::make_pointee_range(in.matrixShapes), shape);
      };
      if (!lists(target))
        refuse(location, "the target lacks cooperative matrices of " + toString({m, n, k}));
      if (!lists(needs))
        appendTo(needs.matrixShapes) = shape;
    }
  }

  LogicalResult addKernels() {
    functions = kernel::kernelsOf(module);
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
    kernelNumbers[function.getName()] = plan.header.kernels.size();
    kernel::LaunchAttr launch = kernel::launchOf(function);
    schema::KernelT &kernel = appendTo(plan.header.kernels);
    kernel.name = function.getName();
    kernel.spirv = std::move(binary.words);
    kernel.workgroupSize = launch.getThreads();
    kernel.subgroupSize = launch.getSubgroupSize();
    llvm::append_range(kernel.bindings, llvm::map_range(function.getArguments(), bindingOf));

    using enum schema::BindingKind;
    Location at = function.getLoc();
    auto count = [&](schema::BindingKind kind) { return llvm::count(kernel.bindings, kind); };
    use(binary, at);
    use(&LimitsT::workgroupSize, launch.getThreads(), at, "threads in a workgroup");
    use(&LimitsT::workgroupCount, *llvm::max_element(launch.getGroups().asArrayRef()), at,
        "workgroups along an axis");
    use(&LimitsT::storageBuffers, count(ReadBuffer) + count(WriteBuffer), at,
        "buffers in a kernel");
    use(&LimitsT::sampledImages, count(SampledImage), at, "sampled images in a kernel");
    use(&LimitsT::storageImages, count(StorageImage), at, "storage images in a kernel");
    needs.subgroupSize = std::max(needs.subgroupSize, kernel.subgroupSize);
    if (kernel.subgroupSize > 0 && kernel.subgroupSize != target.subgroupSize)
      refuse(at, "the target's subgroups do not have " + Twine(kernel.subgroupSize) + " threads");
  }

  uint32_t tensorOf(Value value, Location user) {
    if (auto alias = value.getDefiningOp<ReshapeOp>())
      value = alias.getInput();
    if (auto known = tensorNumbers.find(value); known != tensorNumbers.end() && sizeOf(value) > 0)
      return known->second;

    uint32_t number = tensorNumbers[value] = plan.header.tensors.size();
    Layout layout = Layout::of(value);
    schema::TensorT &tensor = appendTo(plan.header.tensors);
    tensor.scope = layout.getScope();
    tensor.type = dataTypeOf(layout.getStorage());
    tensor.bytes = layout.getByteSize();
    if (layout.isImage()) {
      Shape shape = layout.getImageShape();
      std::tie(tensor.layers, tensor.height, tensor.width) = std::tie(shape[0], shape[1], shape[2]);
      use(&LimitsT::imageLayers, shape[0], user, "layers in an image");
      use(&LimitsT::imageExtent, std::max(shape[1], shape[2]), user,
          "texels along an image's side");
    } else {
      use(&LimitsT::storageBufferBytes, layout.getByteSize(), user,
          "bytes in one buffer for a tensor of " + toString(shapeOf(value)));
    }
    if (auto weight = value.getDefiningOp<WeightOp>(); weight && tensor.bytes > 0) {
      tensor.weightOffset = plan.weightBytes;
      plan.weights.push_back({weight, plan.weightBytes});
      plan.weightBytes = llvm::alignTo(plan.weightBytes + tensor.bytes, schema::kWeightAlignment);
    }
    return number;
  }

  void addPort(std::vector<std::unique_ptr<schema::PortT>> &ports, Value value, StringRef role,
               StringAttr name) {
    std::string numbered = (role + Twine(ports.size())).str();
    schema::PortT &port = appendTo(ports);
    port.name = name ? name.str() : numbered;
    port.type = dataTypeOf(elementTypeOf(value));
    llvm::append_range(port.shape, shapeOf(value));
    port.tensor = tensorOf(value, value.getLoc());
  }

  void addDispatch(DispatchOp op) {
    schema::DispatchT dispatch;
    dispatch.kernel = kernelNumbers.at(op.getKernel());
    for (Value tensor : llvm::concat<Value>(op.getInputs(), op.getOutputs()))
      dispatch.tensors.push_back(tensorOf(tensor, op.getLoc()));
    func::FuncOp function = functions[dispatch.kernel];
    for (BlockArgument argument : function.getArguments())
      if (kernel::isWritten(argument) != (argument.getArgNumber() >= op.getNumOperands()))
        refuse(op.getLoc(), "the kernel must write each of its results, and none of its inputs");
    kernel::LaunchAttr launch = kernel::launchOf(function);
    dispatch.groupsX = launch.getGroupsAlong(0);
    dispatch.groupsY = launch.getGroupsAlong(1);
    dispatch.groupsZ = launch.getGroupsAlong(2);
    for (StringRef node : nodeNames(op.getLoc()))
      dispatch.nodes.push_back(node.str());
    appendTo(plan.header.steps).action.Set(std::move(dispatch));
  }

  ModuleOp module;
  const Target &target;
  Plan plan;
  Target &needs;
  bool fits = true;
  SmallVector<func::FuncOp> functions;
  llvm::StringMap<uint32_t> kernelNumbers;
  DenseMap<Value, uint32_t> tensorNumbers;
};

} // namespace

FailureOr<Plan> makePlan(ModuleOp module, const Target &target) {
  return Planner(module, target).run();
}

} // namespace pumice
