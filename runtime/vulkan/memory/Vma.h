// The Vulkan Memory Allocator, set up to get its entry points from the loader that we open.

#ifndef PUMICE_VULKAN_MEMORY_VMA_H
#define PUMICE_VULKAN_MEMORY_VMA_H

#define VK_NO_PROTOTYPES
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 1
#define VMA_STATS_STRING_ENABLED 0
#define VMA_VULKAN_VERSION 1001000
#include <vk_mem_alloc.h>

#endif // PUMICE_VULKAN_MEMORY_VMA_H
