#ifndef PUMICE_CORE_MODULE_FORMAT1_H
#define PUMICE_CORE_MODULE_FORMAT1_H

#include "schema/Module_generated.h"

namespace pumice {

/// Rewrites a plan of module format 1 as one of format 2, whose only entry point is "main". The
/// plan need not have been verified. No other code knows format 1.
void upgradeFormat1(schema::PlanT &plan);

} // namespace pumice

#endif // PUMICE_CORE_MODULE_FORMAT1_H
