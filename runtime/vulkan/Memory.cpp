#include "vulkan/Memory.h"

namespace pumice::vulkan {
namespace {

VmaAllocationCreateInfo describe(Memory::Use use) {
  if (use == Memory::Use::Device)
    return {.requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  VkMemoryPropertyFlags preferred = use == Memory::Use::ReadBack
                                        ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                        : VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  return {.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT,
          .requiredFlags = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
          .preferredFlags = preferred};
}

} // namespace

Memory::Memory(const Allocator &allocator, const vk::MemoryRequirements &requirements, Use use)
    : allocator(allocator.getHandle()) {
  VmaAllocationCreateInfo info = describe(use);
  const VkMemoryRequirements &plain = requirements;
  check(vmaAllocateMemory(this->allocator, &plain, &info, &allocation, nullptr),
        concat("allocating ", requirements.size, " bytes").c_str());
}

void Memory::bind(vk::Buffer buffer, uint64_t offset) const {
  check(vmaBindBufferMemory2(allocator, allocation, offset, buffer, nullptr), "vkBindBufferMemory");
}

void Memory::bind(vk::Image image, uint64_t offset) const {
  check(vmaBindImageMemory2(allocator, allocation, offset, image, nullptr), "vkBindImageMemory");
}

void Memory::write(uint64_t offset, std::span<const std::byte> bytes) const {
  check(vmaCopyMemoryToAllocation(allocator, bytes.data(), allocation, offset, bytes.size()),
        "writing mapped memory");
}

void Memory::read(uint64_t offset, std::span<std::byte> bytes) const {
  check(vmaCopyAllocationToMemory(allocator, allocation, offset, bytes.data(), bytes.size()),
        "reading mapped memory");
}

} // namespace pumice::vulkan
