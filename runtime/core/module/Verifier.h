#ifndef PUMICE_CORE_MODULE_VERIFIER_H
#define PUMICE_CORE_MODULE_VERIFIER_H

#include "schema/Module_generated.h"

namespace pumice {

/// Throws unless the header keeps every rule of Module.fbs, so that back ends can rely on them.
/// What a kernel's code does is not checked. The plans must have no unknown values.
void verifyHeader(const schema::ModuleT &header, uint64_t weightBytes);

} // namespace pumice

#endif // PUMICE_CORE_MODULE_VERIFIER_H
