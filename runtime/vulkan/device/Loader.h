#ifndef PUMICE_VULKAN_DEVICE_LOADER_H
#define PUMICE_VULKAN_DEVICE_LOADER_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// Returns the names to try for the Vulkan loader, in this order: in this program's conda
/// environment, on the system's search path, and in the active conda environment.
std::vector<std::string> listLoaders();

/// Opens the first of these libraries that exists, and returns its vkGetInstanceProcAddr. The
/// library is never closed.
PFN_vkGetInstanceProcAddr openLoader(const std::vector<std::string> &names = listLoaders());

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_LOADER_H
