// Questions about the parts of a verified plan.

#ifndef PUMICE_CORE_PLAN_PLAN_H
#define PUMICE_CORE_PLAN_PLAN_H

#include "schema/Module_generated.h"

#include <optional>
#include <ranges>
#include <span>

namespace pumice {

inline bool isImage(const schema::TensorT &tensor) { return tensor.scope != schema::Scope::Buffer; }

inline bool isWeight(const schema::TensorT &tensor) { return tensor.weightOffset.has_value(); }

inline bool isImage(schema::BindingKind kind) {
  return kind == schema::BindingKind::SampledImage || kind == schema::BindingKind::StorageImage;
}

inline bool isBuffer(schema::BindingKind kind) {
  return kind == schema::BindingKind::ReadBuffer || kind == schema::BindingKind::WriteBuffer;
}

/// Whether the binding is the memory of the tensor that the dispatch names for it.
inline bool bindsTensor(schema::BindingKind kind) { return isImage(kind) || isBuffer(kind); }

inline bool isWrite(schema::BindingKind kind) {
  return kind == schema::BindingKind::WriteBuffer || kind == schema::BindingKind::StorageImage;
}

inline bool isCache(const schema::StateT &state) { return state.update == schema::Update::Append; }

bool hasFixedStates(const schema::PlanT &plan);

/// Whether the tensor keeps its contents between runs.
bool isState(const schema::PlanT &plan, uint32_t tensor);

/// How many rows the caches can hold: 0 if there are none.
uint32_t getCapacity(const schema::PlanT &plan);

/// The step after the specialization's last.
inline size_t getEndStep(const schema::SpecializationT &specialization) {
  return size_t{specialization.firstStep} + specialization.steps;
}

inline size_t getFirstStep(const schema::EntryT &entry) {
  return entry.specializations.front()->firstStep;
}

inline size_t getEndStep(const schema::EntryT &entry) {
  return getEndStep(*entry.specializations.back());
}

/// The numbers of the steps of all the entry point's specializations.
inline auto getSteps(const schema::EntryT &entry) {
  return std::views::iota(getFirstStep(entry), getEndStep(entry));
}

/// Null for any other kind of step.
inline const schema::DispatchT *findDispatch(const schema::PlanT &plan, size_t step) {
  return plan.steps[step]->action.AsDispatch();
}

/// Whether some of the plan's kernels make run-time checks.
bool hasChecks(const schema::PlanT &plan);

/// Throws the message of the first of a dispatch's checks whose flag is set, if there is one.
/// A check with an empty message never fails: the tuner's trials make those on random data.
void reportFailedCheck(const schema::DispatchT &dispatch, std::span<const uint32_t> flags);

/// Whether every run of the entry point is the same sequence of dispatches, with the same sizes.
bool isStatic(const schema::PlanT &plan, const schema::EntryT &entry);

/// Whether a step can share a basic block, whose steps all run, and with the same sizes.
inline bool isStraightLine(const schema::PlanT &plan, size_t step) {
  return findDispatch(plan, step) || plan.steps[step]->action.AsCheck();
}

/// The step after this one, and after all that it governs if it is a branch or a loop.
size_t skipStep(const schema::PlanT &plan, size_t step);

/// The variable to which a step gives a value.
std::optional<uint32_t> findAssigned(const schema::PlanT &plan, size_t step);

/// The variable that an expression consists of.
std::optional<uint32_t> findVariable(const schema::PlanT &plan, uint32_t expression);

struct Operand {
  uint32_t tensor;
  bool isWrite;
};

/// The tensors whose memory a step touches.
std::vector<Operand> getOperands(const schema::PlanT &plan, size_t step);

struct BoundBytes {
  uint64_t offset;
  uint64_t count;
};

/// The part of a buffer that one of a dispatch's bindings covers.
BoundBytes getBoundBytes(const schema::PlanT &plan, const schema::DispatchT &dispatch,
                         size_t binding);

/// The tensors whose sizes a step hands to its kernel.
std::vector<uint32_t> getSizedTensors(const schema::PlanT &plan, size_t step);

} // namespace pumice

#endif // PUMICE_CORE_PLAN_PLAN_H
