#include "core/Verifier.h"

#include "core/HostTensor.h"
#include "core/Module.h"
#include "core/Plan.h"
#include "core/Support.h"
#include "schema/Container.h"
#include "schema/Sizes.h"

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

/// Whether the rank, the strides and the count fit a SizesRecord.
bool fitsSizesRecord(const std::vector<uint32_t> &shape) {
  uint32_t count = 1;
  return shape.size() <= kMaxRank && std::ranges::none_of(shape, [&](uint32_t size) {
           return __builtin_mul_overflow(count, std::max(size, 1U), &count);
         });
}

class PlanVerifier {
public:
  PlanVerifier(const PlanT &plan, uint64_t weightBytes) : plan(plan), weightBytes(weightBytes) {}

  void verify() {
    verifyNeeds(*plan.needs);
    for (size_t index = 0; index < plan.tensors.size(); ++index)
      verifyTensor(*plan.tensors[index], index);
    verifyPorts(plan.inputs, "input");
    inputTensors = portTensors;
    verifyPorts(plan.outputs, "output");
    for (const auto &kernel : plan.kernels)
      verifyKernel(*kernel);
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      require(plan.steps[step]->action.AsDispatch(), "step ", step, " has an unknown action");
      verifyDispatch(getDispatch(plan, step), step);
    }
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

  void verifyTensor(const TensorT &tensor, size_t index) const {
    require(isKnown(tensor.scope), "tensor ", index, " has an unknown scope");
    require(isKnown(tensor.type), "tensor ", index, " has an unknown type");
    require(fitsSizesRecord(tensor.shape), "tensor ", index, " has too large a shape");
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

      require(port->tensor < plan.tensors.size(), subject, " names a missing tensor");
      require(portTensors.insert(port->tensor).second, subject, " shares its tensor");
      const TensorT &tensor = *plan.tensors[port->tensor];
      require(!isImage(tensor) && !isWeight(tensor), subject, " is an image or a weight");
      require(type.getBytes() <= tensor.bytes, subject, " is larger than its tensor");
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

  void verifyDispatch(const DispatchT &dispatch, size_t step) const {
    require(dispatch.kernel < plan.kernels.size(), "step ", step, " names a missing kernel");
    const KernelT &kernel = *plan.kernels[dispatch.kernel];
    require(dispatch.tensors.size() == kernel.bindings.size(), "step ", step, " has ",
            dispatch.tensors.size(), " tensors for ", kernel.bindings.size(), " bindings");
    for (size_t binding = 0; binding < kernel.bindings.size(); ++binding)
      verifyBinding(kernel.bindings[binding], dispatch.tensors[binding], step);
  }

  void verifyBinding(BindingKind kind, uint32_t index, size_t step) const {
    require(index < plan.tensors.size(), "step ", step, " names a missing tensor");
    if (kind == BindingKind::Sizes)
      return;
    const TensorT &tensor = *plan.tensors[index];
    require(isImage(kind) == isImage(tensor), "step ", step, " binds tensor ", index, " of scope ",
            EnumNameScope(tensor.scope), " as ", EnumNameBindingKind(kind));
    require(tensor.bytes != 0 || !isForVulkan(), "step ", step, " binds the empty tensor ", index);
    require(!isWrite(kind) || (!isWeight(tensor) && !inputTensors.contains(index)), "step ", step,
            " writes tensor ", index, ", which is a weight or an input");
  }

  const PlanT &plan;
  uint64_t weightBytes;
  std::set<uint32_t> portTensors;
  std::set<uint32_t> inputTensors;
};

bool areAlike(const Ports &left, const Ports &right) {
  return std::ranges::equal(left, right, [](const auto &a, const auto &b) {
    return a->name == b->name && HostType::of(*a) == HostType::of(*b);
  });
}

} // namespace

void verifyHeader(const ModuleT &header, uint64_t weightBytes) {
  require(!header.plans.empty(), "it has no plan");
  const PlanT &first = *header.plans.front();
  for (const auto &plan : header.plans) {
    PlanVerifier(*plan, weightBytes).verify();
    require(areAlike(plan->inputs, first.inputs) && areAlike(plan->outputs, first.outputs),
            "its plans have different ports");
  }
}

void failDamaged(std::string_view reason) {
  fail(Error::Kind::BadInput, "the module is damaged: ", reason,
       "\n  copy the file again, or compile the model again");
}

} // namespace pumice
