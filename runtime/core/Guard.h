#ifndef PUMICE_CORE_GUARD_H
#define PUMICE_CORE_GUARD_H

#include "core/Module.h"

namespace pumice {

/// Of the plans that can run on the device: the first that was made for this very GPU, or else for
/// its family, or else for any GPU, or else the first. If none can run, the error lists all that
/// the device lacks for the last, which asks for least.
const schema::PlanT &choosePlan(const Module &module, const schema::TargetT &device);

} // namespace pumice

#endif // PUMICE_CORE_GUARD_H
