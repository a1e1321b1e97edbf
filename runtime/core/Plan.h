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

} // namespace pumice

#endif // PUMICE_CORE_PLAN_H
