#include "core/module/StepVerifier.h"

#include "core/HostTensor.h"
#include "core/module/FormatErrors.h"
#include "core/plan/Plan.h"
#include "schema/Sizes.h"

#include <map>
#include <set>

namespace pumice {
namespace {

using namespace schema;

/// The host follows branches and loops by recursion.
constexpr size_t kMaxNesting = 64;

/// Every device binds a storage buffer at a multiple of this.
constexpr uint64_t kOffsetAlignment = 256;

/// Every device allows a texel buffer of this many elements.
constexpr size_t kMaxChecks = 65536;

class StepVerifier {
public:
  explicit StepVerifier(const PlanT &plan) : plan(plan) {
    for (const auto &entry : plan.entries)
      for (const auto &port : entry->inputs)
        inputs.insert(port->tensor);
    for (const auto &state : plan.states)
      if (!isCache(*state))
        inputs.insert(state->tensor);
  }

  /// Verifies the steps of one specialization, branch or loop.
  void verifyBlock(size_t begin, size_t end, size_t depth) {
    require(depth <= kMaxNesting, "it nests branches and loops more than ", kMaxNesting, " deep");
    for (size_t step = begin; step < end; step = skipStep(plan, step)) {
      verifyAction(plan.steps[step]->action, step);
      verifyImagesAreInReach(step, end);
      size_t next = skipStep(plan, step);
      require(step < next && next <= end, "step ", step, " governs too many steps");
      if (next != step + 1)
        verifyBlock(step + 1, next, depth + 1);
      if (const LoopT *loop = plan.steps[step]->action.AsLoop()) {
        require(assignsAny(step + 1, next), "step ", step, " is a loop that changes no variable");
        if (loop->counted)
          verifyCountedLoop(step + 1, next);
      }
    }
  }

private:
  bool isForVulkan() const { return plan.needs->backend == Backend::Vulkan; }

  bool assignsAny(size_t begin, size_t end) const {
    for (size_t step = begin; step < end; ++step)
      if (findAssigned(plan, step))
        return true;
    return false;
  }

  void verifyCountedLoop(size_t begin, size_t end) const {
    std::set<uint32_t> named, written, copied;
    for (size_t step = begin; step < end; ++step) {
      const ActionUnion &action = plan.steps[step]->action;
      require(!action.AsReadSize() && !action.AsBranch() && !action.AsLoop() &&
                  (!action.AsDispatch() || copied.empty()),
              "step ", step, " is out of place in a counted loop");
      if (const CopyT *copy = action.AsCopy()) {
        uint64_t bytes = plan.tensors[copy->source]->bytes;
        require(bytes != 0 && written.contains(copy->source) &&
                    copied.insert(copy->source).second && copied.insert(copy->target).second &&
                    (copy->carries ? bytes == plan.tensors[copy->target]->bytes
                                   : !named.contains(copy->target)),
                "step ", step, " neither carries nor stacks a result of its counted loop");
        continue;
      }
      for (auto [tensor, isWrite] : getOperands(plan, step)) {
        named.insert(tensor);
        if (isWrite)
          written.insert(tensor);
      }
    }
  }

  /// An image gets its layout at its first step, which must have run when any later one does.
  void verifyImagesAreInReach(size_t step, size_t endOfBlock) {
    for (Operand operand : getOperands(plan, step)) {
      const TensorT &tensor = *plan.tensors[operand.tensor];
      if (isImage(tensor) && !isWeight(tensor) && !isState(plan, operand.tensor))
        require(step < imageReach.try_emplace(operand.tensor, endOfBlock).first->second, "step ",
                step, " names image ", operand.tensor, " outside the branch or loop that made it");
    }
  }

  void verifyAction(const ActionUnion &action, size_t step) const {
    require(action.type != Action::NONE && action.value, "step ", step, " has no action");
    if (const DispatchT *dispatch = action.AsDispatch()) {
      verifyDispatch(*dispatch, step);
    } else if (const CopyT *copy = action.AsCopy()) {
      verifyCopy(*copy, step);
    } else if (const ReadSizeT *read = action.AsReadSize()) {
      verifyReadSize(*read, step);
    } else if (const AssignT *assign = action.AsAssign()) {
      requireExpression(plan, assign->value, "step ", step);
    } else if (const CheckT *check = action.AsCheck()) {
      requireExpression(plan, check->condition, "step ", step);
      require(check->values.size() == check->texts.size(), "step ", step, " has a torn message");
      for (uint32_t value : check->values)
        requireExpression(plan, value, "step ", step);
    } else if (const BranchT *branch = action.AsBranch()) {
      requireExpression(plan, branch->condition, "step ", step);
    } else {
      requireExpression(plan, action.AsLoop()->condition, "step ", step);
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
    require(!isWeight(*plan.tensors[index]) && !inputs.contains(index), "step ", step,
            " writes tensor ", index, ", which is a weight or an input");
  }

  void verifyCopy(const CopyT &copy, size_t step) const {
    requireBuffer(copy.source, step);
    requireBuffer(copy.target, step);
    requireWritable(copy.target, step);
    require(copy.source != copy.target, "step ", step, " copies a tensor to itself");
    requireExpression(plan, copy.bytes, "step ", step);
    requireExpression(plan, copy.offset, "step ", step);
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
    require(std::ranges::count(kernel.bindings, BindingKind::Flags) ==
                (dispatch.checks.empty() ? 0 : 1),
            "step ", step, " has ", dispatch.checks.size(),
            " checks, which its flags do not match");
    require(dispatch.checks.size() <= kMaxChecks, "step ", step, " has too many checks");
    for (auto expression : {dispatch.groups, dispatch.operations, dispatch.traffic})
      if (expression)
        requireExpression(plan, *expression, "step ", step);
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
    if (kind == BindingKind::Flags)
      return;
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
  /// The tensors of the inputs and of the states of fixed size, which no step may write.
  std::set<uint32_t> inputs;
  /// For each image, the end of the branch, loop or specialization in which it is first named.
  std::map<uint32_t, size_t> imageReach;
};

} // namespace

void verifySteps(const PlanT &plan) {
  StepVerifier verifier(plan);
  for (const auto &entry : plan.entries)
    for (const auto &each : entry->specializations)
      verifier.verifyBlock(each->firstStep, getEndStep(*each), /*depth=*/0);
}

} // namespace pumice
