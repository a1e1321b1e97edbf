#ifndef PUMICE_CORE_MODULE_UNKNOWNVALUES_H
#define PUMICE_CORE_MODULE_UNKNOWNVALUES_H

#include "schema/Module_generated.h"

namespace pumice {

/// Names the first thing in a plan that only a later release understands, such as "an unknown
/// feature". Returns an empty string if there is none. The plan need not have been verified: the
/// later release may have changed the rules along with the value.
std::string_view findUnknownValue(const schema::PlanT &plan);

} // namespace pumice

#endif // PUMICE_CORE_MODULE_UNKNOWNVALUES_H
