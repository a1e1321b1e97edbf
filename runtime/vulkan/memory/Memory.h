#ifndef PUMICE_VULKAN_MEMORY_MEMORY_H
#define PUMICE_VULKAN_MEMORY_MEMORY_H

#include "vulkan/memory/Allocator.h"

namespace pumice::vulkan {

/// A range of device memory, which the buffers and images on it keep alive.
class Memory {
public:
  enum class Use {
    Device,
    /// The device's, and mapped if the host can see it.
    Unified,
    /// The host writes it.
    Upload,
    /// The host reads it, which is ten times faster through its caches.
    ReadBack,
  };

  Memory(const Allocator &allocator, const vk::MemoryRequirements &requirements, Use use);
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  ~Memory() { vmaFreeMemory(allocator, allocation); }

  uint64_t getSize() const { return size; }
  /// Whether its type and its alignment suit a resource.
  bool suits(const vk::MemoryRequirements &requirements) const;

  bool isMapped() const { return info.pMappedData != nullptr; }
  /// Whether it is mapped through the host's caches.
  bool isCached() const;

  void bind(vk::Buffer buffer, uint64_t offset) const;
  void bind(vk::Image image, uint64_t offset) const;

  /// These flush and invalidate the host's caches where that is needed.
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
