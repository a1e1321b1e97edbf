#include "core/Verifier.h"

#include "core/HostTensor.h"
#include "core/Module.h"
#include "core/Plan.h"
#include "core/PortAxes.h"
#include "core/Support.h"
#include "schema/Container.h"
#include "schema/Sizes.h"

#include <map>
#include <set>

namespace pumice {
namespace {

using namespace schema;

template <typename... Parts>
void require(bool condition, const Parts &...reason) {
  if (!condition)
    failDamaged(concat(reason...));
}

template <typename Enum>
bool isKnown(Enum value) {
  return value <= Enum::MAX;
}

/// Whether the words start with SPIR-V's five-word header.
bool isSpirv(const std::vector<uint32_t> &words) {
  return words.size() > 5 && words.front() == 0x07230203;
}

/// The host follows branches and loops by recursion.
constexpr size_t kMaxNesting = 64;

/// Every device binds a storage buffer at a multiple of this.
constexpr uint64_t kOffsetAlignment = 256;

class PlanVerifier {
public:
  PlanVerifier(const PlanT &plan, uint64_t weightBytes) : plan(plan), weightBytes(weightBytes) {}

  void verify() {
    verifyNeeds(*plan.needs);
    for (const auto &variable : plan.variables)
      require(variable->min <= variable->max, "a variable has an empty range");
    for (size_t index = 0; index < plan.expressions.size(); ++index)
      verifyExpression(*plan.expressions[index], index);
    for (size_t index = 0; index < plan.tensors.size(); ++index)
      verifyTensor(*plan.tensors[index], index);
    verifyPorts(plan.inputs, "input");
    inputTensors = portTensors;
    for (const auto &port : plan.inputs)
      verifyInputExtents(*port);
    verifyPorts(plan.outputs, "output");
    for (const auto &kernel : plan.kernels)
      verifyKernel(*kernel);
    verifySteps(0, plan.steps.size(), 0);
  }

private:
  bool isForVulkan() const { return plan.needs->backend == Backend::Vulkan; }

  static void verifyNeeds(const TargetT &needs) {
    require(isKnown(needs.backend), "a plan has an unknown back end");
    require(isKnown(needs.family), "a plan has an unknown GPU family");
    require(std::ranges::all_of(needs.features, isKnown<Feature>),
            "a plan needs an unknown feature");
    for (const auto &shape : needs.matrixShapes)
      require(isKnown(shape->operand) && isKnown(shape->accumulator),
              "a plan needs matrices of an unknown type");
  }

  void verifyExpression(const ExpressionT &expression, size_t index) const {
    require(isKnown(expression.operation), "expression ", index, " has an unknown operation");
    if (expression.operation == Operation::Variable)
      require(static_cast<uint64_t>(expression.value) < plan.variables.size(), "expression ", index,
              " names a missing variable");
    else if (expression.operation != Operation::Constant)
      require(expression.left < index && expression.right < index, "expression ", index,
              " has an operand that does not come before it");
  }

  template <typename... Subject>
  void requireExpression(uint32_t expression, const Subject &...subject) const {
    require(expression < plan.expressions.size(), subject..., " names a missing expression");
  }

  template <typename TensorOrPort, typename... Subject>
  void verifyExtents(const TensorOrPort &part, const Subject &...subject) const {
    require(part.extents.empty() || part.extents.size() == part.shape.size(), subject..., " has ",
            part.extents.size(), " extents for ", part.shape.size(), " dimensions");
    for (uint32_t extent : part.extents)
      requireExpression(extent, subject...);
  }

  void verifyTensor(const TensorT &tensor, size_t index) const {
    require(isKnown(tensor.scope), "tensor ", index, " has an unknown scope");
    require(isKnown(tensor.type), "tensor ", index, " has an unknown type");
    verifyExtents(tensor, "tensor ", index);
    if (isImage(tensor)) {
      require(tensor.type == DataType::F32 || tensor.type == DataType::F16, "tensor ", index,
              " is an image of ", getTypeName(tensor.type));
      HostType texels{tensor.type, {tensor.layers, tensor.height, tensor.width, 4}};
      require(texels.isValid() && tensor.bytes != 0 && tensor.bytes == texels.getBytes(), "tensor ",
              index, " has ", tensor.bytes, " bytes for the texels ", texels.str());
    }
    if (isWeight(tensor)) {
      uint64_t offset = *tensor.weightOffset;
      require(offset % kWeightAlignment == 0, "tensor ", index, " is a misaligned weight");
      require(offset <= weightBytes && tensor.bytes <= weightBytes - offset, "tensor ", index,
              " lies outside the weights");
    }
  }

  void verifyPorts(const Ports &ports, std::string_view role) {
    std::set<std::string_view> names;
    for (const auto &port : ports) {
      std::string subject = concat(role, " '", port->name, "'");
      require(names.insert(port->name).second, subject, " is listed twice");
      require(isKnown(port->type), subject, " has an unknown type");
      HostType type = HostType::of(*port);
      require(type.isValid(), subject, " has the impossible type ", type.str());
      verifyPortExtents(*port, subject);

      require(port->tensor < plan.tensors.size(), subject, " names a missing tensor");
      require(portTensors.insert(port->tensor).second, subject, " shares its tensor");
      const TensorT &tensor = *plan.tensors[port->tensor];
      require(!isImage(tensor) && !isWeight(tensor), subject, " is an image or a weight");
      require(type.getBytes() <= tensor.bytes, subject, " is larger than its tensor");
    }
  }

  void verifyPortExtents(const PortT &port, const std::string &subject) const {
    verifyExtents(port, subject);
    for (size_t axis = 0; axis < port.extents.size(); ++axis) {
      const ExpressionT &extent = *plan.expressions[port.extents[axis]];
      require(extent.operation == Operation::Constant ? extent.value == port.shape[axis]
                                                      : port.shape[axis] <= INT32_MAX,
              subject, " has a wrong bound for dimension ", axis);
    }
  }

  void verifyInputExtents(const PortT &port) const {
    for (size_t axis = 0; axis < port.extents.size(); ++axis) {
      if (std::optional<uint32_t> variable = findVariable(plan, port.extents[axis]))
        require(plan.variables[*variable]->max <= port.shape[axis], "input '", port.name,
                "' has a wrong bound for dimension ", axis);
      else
        require(plan.expressions[port.extents[axis]]->operation == Operation::Constant, "input '",
                port.name, "' has a size that is neither a constant nor a variable");
    }
  }

  void verifyKernel(const KernelT &kernel) const {
    require(std::ranges::all_of(kernel.bindings, isKnown<BindingKind>), "kernel '", kernel.name,
            "' has an unknown kind of binding");
    require(std::ranges::count(kernel.bindings, BindingKind::Sizes) <= kMaxSizesBindings,
            "kernel '", kernel.name, "' binds the sizes of too many tensors");
    if (!isForVulkan())
      return;
    require(isSpirv(kernel.spirv), "kernel '", kernel.name, "' is not SPIR-V");
    require(kernel.workgroupSize != 0, "kernel '", kernel.name, "' has no threads");
    require(kernel.subgroupSize == 0 || kernel.workgroupSize % kernel.subgroupSize == 0, "kernel '",
            kernel.name, "' does not fill its subgroups");
  }

  /// The steps of the plan, or of one branch or loop.
  void verifySteps(size_t begin, size_t end, size_t depth) {
    require(depth <= kMaxNesting, "it nests branches and loops more than ", kMaxNesting, " deep");
    for (size_t step = begin; step < end; step = skipStep(plan, step)) {
      verifyAction(plan.steps[step]->action, step);
      verifyImagesAreInReach(step, end);
      size_t next = skipStep(plan, step);
      require(step < next && next <= end, "step ", step, " governs too many steps");
      if (next != step + 1)
        verifySteps(step + 1, next, depth + 1);
      if (plan.steps[step]->action.AsLoop())
        require(assignsAny(step + 1, next), "step ", step, " is a loop that changes no variable");
    }
  }

  bool assignsAny(size_t begin, size_t end) const {
    for (size_t step = begin; step < end; ++step)
      if (findAssigned(plan, step))
        return true;
    return false;
  }

  /// An image gets its layout at its first step, which must have run when any later one does.
  void verifyImagesAreInReach(size_t step, size_t endOfBlock) {
    for (Operand operand : getOperands(plan, step)) {
      const TensorT &tensor = *plan.tensors[operand.tensor];
      if (isImage(tensor) && !isWeight(tensor))
        require(step < imageReach.try_emplace(operand.tensor, endOfBlock).first->second, "step ",
                step, " names image ", operand.tensor, " outside the branch or loop that made it");
    }
  }

  void verifyAction(const ActionUnion &action, size_t step) const {
    require(action.type != Action::NONE && isKnown(action.type) && action.value, "step ", step,
            " has an unknown action");
    if (const DispatchT *dispatch = action.AsDispatch()) {
      verifyDispatch(*dispatch, step);
    } else if (const CopyT *copy = action.AsCopy()) {
      verifyCopy(*copy, step);
    } else if (const ReadSizeT *read = action.AsReadSize()) {
      verifyReadSize(*read, step);
    } else if (const AssignT *assign = action.AsAssign()) {
      requireExpression(assign->value, "step ", step);
    } else if (const CheckT *check = action.AsCheck()) {
      requireExpression(check->condition, "step ", step);
    } else {
      requireExpression(action.AsLoop() ? action.AsLoop()->condition : action.AsBranch()->condition,
                        "step ", step);
    }
    if (std::optional<uint32_t> variable = findAssigned(plan, step))
      require(*variable < plan.variables.size(), "step ", step, " names a missing variable");
  }

  const TensorT &requireBuffer(uint32_t index, size_t step) const {
    require(index < plan.tensors.size(), "step ", step, " names a missing tensor");
    require(!isImage(*plan.tensors[index]), "step ", step, " takes image ", index, " for a buffer");
    return *plan.tensors[index];
  }

  void requireWritable(uint32_t index, size_t step) const {
    require(!isWeight(*plan.tensors[index]) && !inputTensors.contains(index), "step ", step,
            " writes tensor ", index, ", which is a weight or an input");
  }

  void verifyCopy(const CopyT &copy, size_t step) const {
    requireBuffer(copy.source, step);
    requireBuffer(copy.target, step);
    requireWritable(copy.target, step);
    require(copy.source != copy.target, "step ", step, " copies a tensor to itself");
    requireExpression(copy.bytes, "step ", step);
    requireExpression(copy.offset, "step ", step);
  }

  void verifyReadSize(const ReadSizeT &read, size_t step) const {
    const TensorT &tensor = requireBuffer(read.tensor, step);
    require(contains(std::array{DataType::I64, DataType::I32, DataType::Bool}, tensor.type) &&
                tensor.bytes >= getElementBytes(tensor.type),
            "step ", step, " reads a size from ", tensor.bytes, " bytes of ",
            getTypeName(tensor.type));
  }

  void verifyDispatch(const DispatchT &dispatch, size_t step) const {
    require(dispatch.kernel < plan.kernels.size(), "step ", step, " names a missing kernel");
    const KernelT &kernel = *plan.kernels[dispatch.kernel];
    require(dispatch.tensors.size() == kernel.bindings.size(), "step ", step, " has ",
            dispatch.tensors.size(), " tensors for ", kernel.bindings.size(), " bindings");
    for (size_t binding = 0; binding < kernel.bindings.size(); ++binding)
      verifyBinding(kernel.bindings[binding], dispatch.tensors[binding], step);
    for (auto expression : {dispatch.groups, dispatch.operations, dispatch.traffic})
      if (expression)
        requireExpression(*expression, "step ", step);
    require(!dispatch.groups || dispatch.groupsX != 0 || !isForVulkan(), "step ", step,
            " has rows of no workgroups");
    if (!dispatch.offsets.empty())
      verifyOffsets(dispatch, kernel, step);
  }

  void verifyOffsets(const DispatchT &dispatch, const KernelT &kernel, size_t step) const {
    require(isForVulkan() && plan.needs->limits && plan.needs->limits->storageBufferBytes != 0,
            "step ", step, " has offsets, but the plan states no size for its bindings");
    require(dispatch.offsets.size() == kernel.bindings.size(), "step ", step, " has ",
            dispatch.offsets.size(), " offsets for ", kernel.bindings.size(), " bindings");
    for (size_t binding = 0; binding < kernel.bindings.size(); ++binding) {
      uint64_t offset = dispatch.offsets[binding];
      uint64_t room =
          isBuffer(kernel.bindings[binding]) ? plan.tensors[dispatch.tensors[binding]]->bytes : 1;
      require(offset % kOffsetAlignment == 0 && offset < room, "step ", step, " binds tensor ",
              dispatch.tensors[binding], " at the impossible offset ", offset);
    }
  }

  void verifyBinding(BindingKind kind, uint32_t index, size_t step) const {
    require(index < plan.tensors.size(), "step ", step, " names a missing tensor");
    const TensorT &tensor = *plan.tensors[index];
    if (kind == BindingKind::Sizes)
      return require(tensor.shape.size() <= kMaxRank, "step ", step, " binds the sizes of tensor ",
                     index, ", which has too many dimensions");
    require(isImage(kind) == isImage(tensor), "step ", step, " binds tensor ", index, " of scope ",
            EnumNameScope(tensor.scope), " as ", EnumNameBindingKind(kind));
    require(tensor.bytes != 0 || !isForVulkan(), "step ", step, " binds the empty tensor ", index);
    if (isWrite(kind))
      requireWritable(index, step);
  }

  const PlanT &plan;
  uint64_t weightBytes;
  std::set<uint32_t> portTensors;
  std::set<uint32_t> inputTensors;
  /// For each image, the end of the branch, the loop or the plan in which it is first named.
  std::map<uint32_t, size_t> imageReach;
};

bool haveSamePorts(const PlanT &left, const PlanT &right) {
  auto areAlike = [&](const auto &a, const auto &b) {
    return a->name == b->name && HostType::of(*a) == HostType::of(*b) &&
           describeAxes(left, *a) == describeAxes(right, *b);
  };
  return std::ranges::equal(left.inputs, right.inputs, areAlike) &&
         std::ranges::equal(left.outputs, right.outputs, areAlike);
}

} // namespace

void verifyHeader(const ModuleT &header, uint64_t weightBytes) {
  require(!header.plans.empty(), "it has no plan");
  const PlanT &first = *header.plans.front();
  for (const auto &plan : header.plans) {
    PlanVerifier(*plan, weightBytes).verify();
    require(plan.get() == &first || haveSamePorts(*plan, first), "its plans have different ports");
  }
}

void failDamaged(std::string_view reason) {
  fail(Error::Kind::BadInput, "the module is damaged: ", reason,
       "\n  copy the file again, or compile the model again");
}

} // namespace pumice
