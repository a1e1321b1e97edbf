#ifndef PUMICE_CORE_GUARD_H
#define PUMICE_CORE_GUARD_H

#include "core/Module.h"

namespace pumice {

/// The module's first plan that can run on the device. If there is none, the error lists all that
/// the device lacks for the last, which asks for least.
const schema::PlanT &choosePlan(const Module &module, const schema::TargetT &device);

} // namespace pumice

#endif // PUMICE_CORE_GUARD_H
