#include "vulkan/memory/Allocator.h"

namespace pumice::vulkan {

Allocator::Allocator(const vk::raii::Instance &instance, const vk::raii::PhysicalDevice &gpu,
                     const vk::raii::Device &device) {
  VmaVulkanFunctions functions{.vkGetInstanceProcAddr =
                                   instance.getDispatcher()->vkGetInstanceProcAddr,
                               .vkGetDeviceProcAddr = device.getDispatcher()->vkGetDeviceProcAddr};
  VmaAllocatorCreateInfo info{.physicalDevice = *gpu,
                              .device = *device,
                              // Blocks of the default 256 MiB would waste a phone's memory.
                              .preferredLargeHeapBlockSize = 64 << 20,
                              .pVulkanFunctions = &functions,
                              .instance = *instance,
                              .vulkanApiVersion = vk::ApiVersion11};
  VmaAllocator allocator = nullptr;
  check(vmaCreateAllocator(&info, &allocator), "vmaCreateAllocator");
  handle.reset(allocator);
}

uint64_t Allocator::countAllocatedBytes() const {
  VmaTotalStatistics statistics;
  vmaCalculateStatistics(getHandle(), &statistics);
  return statistics.total.statistics.allocationBytes;
}

uint32_t Allocator::getDeviceLocalTypes() const {
  const VkPhysicalDeviceMemoryProperties *memory = nullptr;
  vmaGetMemoryProperties(getHandle(), &memory);
  uint32_t mask = 0;
  for (uint32_t type = 0; type < memory->memoryTypeCount; ++type)
    if (memory->memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
      mask |= 1U << type;
  return mask;
}

} // namespace pumice::vulkan
