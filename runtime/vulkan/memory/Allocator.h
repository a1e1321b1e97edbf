#ifndef PUMICE_VULKAN_MEMORY_ALLOCATOR_H
#define PUMICE_VULKAN_MEMORY_ALLOCATOR_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// Owns a VmaAllocator, which sub-allocates from a few large VkDeviceMemory blocks. It is
/// thread-safe.
class Allocator {
public:
  Allocator(const vk::raii::Instance &instance, const vk::raii::PhysicalDevice &gpu,
            const vk::raii::Device &device);

  VmaAllocator getHandle() const { return handle.get(); }

  /// Returns the total size of all live Memory objects.
  uint64_t countAllocatedBytes() const;

  /// Returns the device-local memory types, as a memoryTypeBits mask.
  uint32_t getDeviceLocalTypes() const;

private:
  std::unique_ptr<VmaAllocator_T, decltype(&vmaDestroyAllocator)> handle{nullptr,
                                                                         vmaDestroyAllocator};
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_ALLOCATOR_H
