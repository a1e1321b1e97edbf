// Copies all the memory of a state's tensor to or from the host, after all earlier work.

#ifndef PUMICE_VULKAN_EXECUTION_STATECOPIES_H
#define PUMICE_VULKAN_EXECUTION_STATECOPIES_H

#include "vulkan/execution/LoadedPlan.h"

namespace pumice::vulkan {

/// Both wait until the copy is done.
void downloadState(LoadedPlan &loaded, uint32_t tensor, std::span<std::byte> memory);
void uploadState(LoadedPlan &loaded, uint32_t tensor, std::span<const std::byte> memory);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_STATECOPIES_H
