#ifndef PUMICE_CORE_MODULE_STEPVERIFIER_H
#define PUMICE_CORE_MODULE_STEPVERIFIER_H

#include "schema/Module_generated.h"

namespace pumice {

/// Throws unless the steps keep the rules of Module.fbs. The plan's tensors, states, entry
/// points and kernels must have been verified.
void verifySteps(const schema::PlanT &plan);

} // namespace pumice

#endif // PUMICE_CORE_MODULE_STEPVERIFIER_H
