#ifndef PUMICE_MERGE_H
#define PUMICE_MERGE_H

#include "core/Module.h"

namespace pumice {

/// One module with the plans of all, in their order. Weights of equal bytes are stored once.
/// The modules are one model's, compiled for different targets.
std::shared_ptr<Module> mergeModules(const std::vector<std::shared_ptr<const Module>> &modules);

} // namespace pumice

#endif // PUMICE_MERGE_H
