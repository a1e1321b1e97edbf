#ifndef PUMICE_VULKAN_MEMORY_MEMORY_H
#define PUMICE_VULKAN_MEMORY_MEMORY_H

#include "vulkan/memory/Allocator.h"

namespace pumice::vulkan {

/// Owns one VMA allocation. The buffers and images that are bound to it keep it alive.
class Memory {
public:
  enum class Use {
    /// Device-local.
    Device,
    /// Device-local, in a VkDeviceMemory of its own, which goes back to the system when it is
    /// freed.
    Dedicated,
    /// Device-local, and mapped if it is also host-visible.
    Unified,
    /// Mapped for the host to write, and preferably coherent.
    Upload,
    /// Mapped for the host to read, and preferably cached, which makes reads ten times faster.
    ReadBack,
  };

  Memory(const Allocator &allocator, const vk::MemoryRequirements &requirements, Use use);
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  ~Memory() { vmaFreeMemory(allocator, allocation); }

  uint64_t getSize() const { return size; }
  /// Whether its memory type and alignment meet a resource's requirements.
  bool suits(const vk::MemoryRequirements &requirements) const;

  bool isMapped() const { return info.pMappedData != nullptr; }
  /// Whether it is mapped and host-cached.
  bool isCached() const;

  void bind(vk::Buffer buffer, uint64_t offset) const;
  void bind(vk::Image image, uint64_t offset) const;

  /// These two need mapped memory. They flush or invalidate it if it is not coherent.
  void write(uint64_t offset, std::span<const std::byte> bytes) const;
  void read(uint64_t offset, std::span<std::byte> bytes) const;

private:
  VmaAllocator allocator;
  uint64_t size;
  VmaAllocation allocation = nullptr;
  VmaAllocationInfo info{};
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_MEMORY_H
