#include "vulkan/memory/Memory.h"

namespace pumice::vulkan {
namespace {

VmaAllocationCreateInfo describe(Memory::Use use) {
  if (use == Memory::Use::Device)
    return {.requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  if (use == Memory::Use::Dedicated)
    return {.flags = VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT,
            .requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  if (use == Memory::Use::Unified)
    return {.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT,
            .requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
            .preferredFlags = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT};
  VkMemoryPropertyFlags preferred = use == Memory::Use::ReadBack
                                        ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                        : VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  return {.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT,
          .requiredFlags = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
          .preferredFlags = preferred};
}

} // namespace

Memory::Memory(const Allocator &allocator, const vk::MemoryRequirements &requirements, Use use)
    : allocator(allocator.getHandle()), size(requirements.size) {
  VmaAllocationCreateInfo createInfo = describe(use);
  const VkMemoryRequirements &plain = requirements;
  check(vmaAllocateMemory(this->allocator, &plain, &createInfo, &allocation, &info),
        concat("allocating ", requirements.size, " bytes").c_str());
}

bool Memory::suits(const vk::MemoryRequirements &requirements) const {
  return (requirements.memoryTypeBits >> info.memoryType & 1) != 0 &&
         info.offset % requirements.alignment == 0;
}

bool Memory::isCached() const {
  VkMemoryPropertyFlags flags = 0;
  vmaGetMemoryTypeProperties(allocator, info.memoryType, &flags);
  return isMapped() && (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
}

void Memory::bind(vk::Buffer buffer, uint64_t offset) const {
  check(vmaBindBufferMemory2(allocator, allocation, offset, buffer, nullptr), "vkBindBufferMemory");
}

void Memory::bind(vk::Image image, uint64_t offset) const {
  check(vmaBindImageMemory2(allocator, allocation, offset, image, nullptr), "vkBindImageMemory");
}

void Memory::write(uint64_t offset, std::span<const std::byte> bytes) const {
  std::ranges::copy(bytes, static_cast<std::byte *>(info.pMappedData) + offset);
  check(vmaFlushAllocation(allocator, allocation, offset, bytes.size()), "writing mapped memory");
}

void Memory::read(uint64_t offset, std::span<std::byte> bytes) const {
  check(vmaInvalidateAllocation(allocator, allocation, offset, bytes.size()),
        "reading mapped memory");
  std::copy_n(static_cast<const std::byte *>(info.pMappedData) + offset, bytes.size(),
              bytes.data());
}

} // namespace pumice::vulkan
