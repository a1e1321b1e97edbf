#ifndef PUMICE_CORE_PLAN_PLANSELECTION_H
#define PUMICE_CORE_PLAN_PLANSELECTION_H

#include "core/module/Module.h"

namespace pumice {

/// The plans that can run on the device: those that were made for this very GPU, then those for its
/// family, those for any GPU, and the rest. If none can run, the error lists all that the device
/// lacks for the last, which asks for least.
std::vector<const schema::PlanT *> rankPlans(const Module &module, const schema::TargetT &device);

inline const schema::PlanT &choosePlan(const Module &module, const schema::TargetT &device) {
  return *rankPlans(module, device).front();
}

} // namespace pumice

#endif // PUMICE_CORE_PLAN_PLANSELECTION_H
