// Vulkan-Hpp, set up for designated initializers. This is the precompiled header.

#ifndef PUMICE_VULKAN_API_H
#define PUMICE_VULKAN_API_H

#include "core/Support.h"
#include "schema/Module_generated.h"
#include "vulkan/memory/Vma.h"

#include <version>

// Vulkan-Hpp would link all of std::format to print one hexadecimal number.
#undef __cpp_lib_format
#define VULKAN_HPP_ENABLE_DYNAMIC_LOADER_TOOL 0
#define VULKAN_HPP_NO_CONSTRUCTORS
#define VULKAN_HPP_NO_SMART_HANDLE
#define VULKAN_HPP_NO_SPACESHIP_OPERATOR
#include <vulkan/vulkan_raii.hpp>

namespace pumice::vulkan {

using Commands = vk::raii::CommandBuffer;

/// Throws for a failed C call, as Vulkan-Hpp does for its own.
inline void check(VkResult result, const char *call) {
  if (result < 0)
    throw vk::SystemError(vk::make_error_code(static_cast<vk::Result>(result)), call);
}

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_API_H
