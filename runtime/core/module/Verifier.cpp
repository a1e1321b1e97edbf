#include "core/module/Verifier.h"

#include "core/module/FormatErrors.h"
#include "core/module/Module.h"
#include "core/module/StepVerifier.h"
#include "core/plan/Plan.h"
#include "core/plan/PortAxes.h"
#include "core/plan/ShapeInference.h"
#include "schema/Container.h"
#include "schema/Sizes.h"

#include <set>

namespace pumice {
namespace {

using namespace schema;

/// Whether the words start with SPIR-V's five-word header.
bool isSpirv(const std::vector<uint32_t> &words) {
  return words.size() > 5 && words.front() == 0x07230203;
}

/// Takes the parts in an order in which each relies only on those before it.
class PlanVerifier {
public:
  PlanVerifier(const PlanT &plan, uint64_t weightBytes) : plan(plan), weightBytes(weightBytes) {}

  void verify() {
    for (const auto &variable : plan.variables)
      require(variable->min <= variable->max && variable->multipleOf > 0 &&
                  variable->min % variable->multipleOf == 0 &&
                  variable->max % variable->multipleOf == 0,
              "a variable has an empty range, or one that does not end at its multiples");
    for (size_t index = 0; index < plan.expressions.size(); ++index)
      verifyExpression(*plan.expressions[index], index);
    for (size_t index = 0; index < plan.tensors.size(); ++index)
      verifyTensor(*plan.tensors[index], index);
    verifyStates();
    verifyEntries();
    for (const auto &kernel : plan.kernels)
      verifyKernel(*kernel);
    verifySteps(plan);
    for (const auto &entry : plan.entries)
      for (const auto &length : entry->lengths)
        verifyLength(*length, *entry);
  }

private:
  void verifyExpression(const ExpressionT &expression, size_t index) const {
    if (expression.operation == Operation::Variable)
      require(static_cast<uint64_t>(expression.value) < plan.variables.size(), "expression ", index,
              " names a missing variable");
    else if (expression.operation != Operation::Constant)
      require(expression.left < index && expression.right < index, "expression ", index,
              " has an operand that does not come before it");
  }

  template <typename TensorOrPort, typename... Subject>
  void verifyExtents(const TensorOrPort &part, const Subject &...subject) const {
    require(part.extents.empty() || part.extents.size() == part.shape.size(), subject..., " has ",
            part.extents.size(), " extents for ", part.shape.size(), " dimensions");
    for (uint32_t extent : part.extents)
      requireExpression(plan, extent, subject...);
  }

  void verifyTensor(const TensorT &tensor, size_t index) const {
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
      HostType type = HostType::of(*port);
      require(type.isValid(), subject, " has the impossible type ", type.str());
      verifyPortExtents(*port, subject);

      const TensorT &tensor = claim(port->tensor, subject);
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

  void verifyStates() {
    std::set<std::string_view> names;
    for (const auto &state : plan.states) {
      std::string subject = concat("state '", state->name, "'");
      require(names.insert(state->name).second, subject, " is listed twice");
      const TensorT &tensor = claimForState(state->tensor, subject);
      auto isAxis = [&](uint32_t axis) { return axis < tensor.shape.size(); };
      require(!state->elementType ||
                  (isAxis(state->packedAxis) && std::ranges::all_of(state->order, isAxis)),
              subject, " is stored along an axis that it lacks");
      require(isCache(*state) == state->length.has_value(), subject,
              " is a cache without a length, or the reverse");
      require(state->axisLengths.size() <= tensor.shape.size(), subject, " has too many axes");
      bool fitsWindow = !state->window;
      for (size_t axis = 0; axis < state->axisLengths.size(); ++axis) {
        if (state->axisLengths[axis] < 0)
          continue;
        auto counter = static_cast<uint32_t>(state->axisLengths[axis]);
        verifyLengthVariable(counter);
        fitsWindow |=
            state->window && state->length == counter && *state->window < tensor.shape[axis];
      }
      require(fitsWindow, subject, " is a ring without room for its window");
      if (isCache(*state))
        verifyLengthVariable(*state->length);
      else
        require(!isImage(tensor), subject, " has a fixed size, but is an image");
    }
  }

  void verifyEntries() {
    require(!plan.entries.empty(), "it has no entry point");
    std::set<std::string_view> names;
    size_t step = 0;
    for (const auto &entry : plan.entries) {
      std::string subject = concat("entry point '", entry->name, "'");
      require(names.insert(entry->name).second, subject, " is listed twice");
      verifyPorts(entry->inputs, "input");
      for (const auto &port : entry->inputs)
        verifyInputExtents(*port);
      verifyPorts(entry->outputs, "output");
      verifyCarries(*entry, subject);
      std::set<uint32_t> counters, variables;
      for (const auto &length : entry->lengths)
        require(counters.insert(length->counter).second &&
                    variables.insert(length->variable).second,
                subject, " has a length twice");
      step = verifySpecializations(*entry, step, subject);
    }
    require(step == plan.steps.size(), "its last steps belong to no entry point");
  }

  /// They must start at `step`. Returns the step after them.
  size_t verifySpecializations(const EntryT &entry, size_t step, const std::string &subject) const {
    require(!entry.specializations.empty(), subject, " has no general case");
    for (const auto &each : entry.specializations) {
      require(each->guard.has_value() == (each != entry.specializations.back()), subject,
              " must have a guard on each specialization but the last");
      if (each->guard)
        requireExpression(plan, *each->guard, subject);
      require(each->firstStep == step && each->steps <= plan.steps.size() - step, subject,
              " has steps that are missing or out of order");
      step += each->steps;
    }
    return step;
  }

  void verifyCarries(const EntryT &entry, const std::string &subject) {
    std::set<uint32_t> replaced;
    for (const auto &carry : entry.carries) {
      require(carry->state < plan.states.size() && !isCache(*plan.states[carry->state]) &&
                  replaced.insert(carry->state).second,
              subject, " replaces a missing state, a cache, or one state twice");
      const StateT &state = *plan.states[carry->state];
      std::string stateSubject = concat("state '", state.name, "'");
      const TensorT &next = claimForState(carry->next, stateSubject);
      require(!isImage(next) && next.bytes == plan.tensors[state.tensor]->bytes, stateSubject,
              " and its next value are not buffers of one size");
    }
  }

  /// Each port and state has a tensor to itself.
  const TensorT &claim(uint32_t index, const std::string &subject) {
    require(index < plan.tensors.size(), subject, " names a missing tensor");
    require(claimed.insert(index).second, subject, " shares its tensor");
    return *plan.tensors[index];
  }

  const TensorT &claimForState(uint32_t index, const std::string &subject) {
    const TensorT &tensor = claim(index, subject);
    require(!isWeight(tensor) && tensor.bytes != 0 && tensor.bytes % 4 == 0, subject,
            " is a weight, or not of whole words");
    return tensor;
  }

  void verifyLengthVariable(uint32_t index) const {
    require(index < plan.variables.size(), "its length names a missing variable");
    const VariableT &variable = *plan.variables[index];
    require(variable.min == 0 && variable.max <= INT32_MAX, "its length has an impossible range");
  }

  void verifyLength(const LengthT &length, const EntryT &entry) const {
    require(length.variable < plan.variables.size(), "its length names a missing variable");
    if (!length.followsInput)
      verifyLengthVariable(length.variable);
    requireExpression(plan, length.next, "its length");
    auto hasIt = [&](const auto &state) {
      return state->length == length.counter ||
             (length.counter <= INT32_MAX &&
              contains(state->axisLengths, static_cast<int32_t>(length.counter)));
    };
    require(std::ranges::any_of(plan.states, hasIt), "it has a length that no cache has");
    bool isSettled = ShapeInference(plan, entry).isSettled(length.next);
    for (size_t step : getSteps(entry))
      isSettled = isSettled && findAssigned(plan, step) != length.variable;
    require(isSettled, "a step changes its length");
  }

  void verifyKernel(const KernelT &kernel) const {
    require(std::ranges::count(kernel.bindings, BindingKind::Sizes) <= kMaxSizesBindings,
            "kernel '", kernel.name, "' binds the sizes of too many tensors");
    if (plan.needs->backend != Backend::Vulkan)
      return;
    require(isSpirv(kernel.spirv), "kernel '", kernel.name, "' is not SPIR-V");
    require(kernel.workgroupSize != 0, "kernel '", kernel.name, "' has no threads");
    require(kernel.subgroupSize == 0 || kernel.workgroupSize % kernel.subgroupSize == 0, "kernel '",
            kernel.name, "' does not fill its subgroups");
  }

  const PlanT &plan;
  uint64_t weightBytes;
  /// The tensors of the ports and the states so far.
  std::set<uint32_t> claimed;
};

bool haveSamePorts(const PlanT &left, const PlanT &right) {
  auto areAlike = [&](const auto &a, const auto &b) {
    return a->name == b->name && HostType::of(*a) == HostType::of(*b) &&
           describeAxes(left, *a) == describeAxes(right, *b);
  };
  auto haveSame = [&](const auto &a, const auto &b) {
    return a->name == b->name && std::ranges::equal(a->inputs, b->inputs, areAlike) &&
           std::ranges::equal(a->outputs, b->outputs, areAlike);
  };
  return std::ranges::equal(left.entries, right.entries, haveSame) &&
         std::ranges::equal(left.states, right.states, {}, &StateT::name, &StateT::name) &&
         getCapacity(left) == getCapacity(right);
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

} // namespace pumice
