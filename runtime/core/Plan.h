// Questions about the parts of a verified plan.

#ifndef PUMICE_CORE_PLAN_H
#define PUMICE_CORE_PLAN_H

#include "schema/Module_generated.h"

namespace pumice {

inline bool isImage(const schema::TensorT &tensor) { return tensor.scope != schema::Scope::Buffer; }

inline bool isWeight(const schema::TensorT &tensor) { return tensor.weightOffset.has_value(); }

inline bool isImage(schema::BindingKind kind) {
  return kind == schema::BindingKind::SampledImage || kind == schema::BindingKind::StorageImage;
}

inline bool isWrite(schema::BindingKind kind) {
  return kind == schema::BindingKind::WriteBuffer || kind == schema::BindingKind::StorageImage;
}

inline const schema::DispatchT &getDispatch(const schema::PlanT &plan, size_t step) {
  return *plan.steps[step]->action.AsDispatch();
}

struct Operand {
  uint32_t tensor;
  bool isWrite;
};

/// The tensors whose memory a step touches.
inline std::vector<Operand> getOperands(const schema::PlanT &plan, size_t step) {
  const schema::DispatchT &dispatch = getDispatch(plan, step);
  const std::vector<schema::BindingKind> &kinds = plan.kernels[dispatch.kernel]->bindings;
  std::vector<Operand> operands;
  for (size_t binding = 0; binding < kinds.size(); ++binding)
    if (kinds[binding] != schema::BindingKind::Sizes)
      operands.push_back({dispatch.tensors[binding], isWrite(kinds[binding])});
  return operands;
}

} // namespace pumice

#endif // PUMICE_CORE_PLAN_H
