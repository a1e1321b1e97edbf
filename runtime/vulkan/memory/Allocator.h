#ifndef PUMICE_VULKAN_MEMORY_ALLOCATOR_H
#define PUMICE_VULKAN_MEMORY_ALLOCATOR_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// Cuts Memory out of a few large Vulkan allocations. Any thread may use it.
class Allocator {
public:
  Allocator(const vk::raii::Instance &instance, const vk::raii::PhysicalDevice &gpu,
            const vk::raii::Device &device);

  VmaAllocator getHandle() const { return handle.get(); }

  /// The size of all Memory that is alive.
  uint64_t countAllocatedBytes() const;

  /// The memory types that are local to the device, as a mask.
  uint32_t getDeviceLocalTypes() const;

private:
  std::unique_ptr<VmaAllocator_T, decltype(&vmaDestroyAllocator)> handle{nullptr,
                                                                         vmaDestroyAllocator};
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_ALLOCATOR_H
