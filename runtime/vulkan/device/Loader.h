#ifndef PUMICE_VULKAN_DEVICE_LOADER_H
#define PUMICE_VULKAN_DEVICE_LOADER_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// Where the Vulkan loader may be, best first: in the conda environment of this program, on the
/// system's search path, or in the active conda environment.
std::vector<std::string> listLoaders();

/// Opens the first of these libraries that exists, for good, and gives its entry point.
PFN_vkGetInstanceProcAddr openLoader(const std::vector<std::string> &names = listLoaders());

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_LOADER_H
