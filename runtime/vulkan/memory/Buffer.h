#ifndef PUMICE_VULKAN_MEMORY_BUFFER_H
#define PUMICE_VULKAN_MEMORY_BUFFER_H

#include "vulkan/device/Adapter.h"
#include "vulkan/memory/Memory.h"

namespace pumice::vulkan {

/// Owns a VkBuffer for storage, uniforms, indirect dispatches and copies. It shares ownership of
/// the Memory that it is bound to.
class Buffer {
public:
  /// Creates the buffer without memory. Call bind() before using it.
  Buffer(const Adapter &adapter, uint64_t bytes, vk::BufferUsageFlags moreUsage = {});
  /// Creates the buffer, and binds it to a new allocation.
  Buffer(const Adapter &adapter, uint64_t bytes, Memory::Use use,
         vk::BufferUsageFlags moreUsage = {});
  /// Refers to a buffer that someone else owns. It has no Memory.
  explicit Buffer(vk::Buffer foreign) : plain(foreign) {}

  vk::MemoryRequirements getRequirements() const { return handle.getMemoryRequirements(); }
  void bind(std::shared_ptr<const Memory> memory, uint64_t offset);

  vk::Buffer getHandle() const { return plain; }
  const Memory &getMemory() const { return *memory; }
  bool isMapped() const { return memory && memory->isMapped(); }
  bool isCached() const { return memory && memory->isCached(); }

  /// These two need mapped memory, and start at the buffer's own first byte.
  void write(std::span<const std::byte> bytes) const { memory->write(offset, bytes); }
  void read(std::span<std::byte> bytes) const { memory->read(offset, bytes); }

private:
  std::shared_ptr<const Memory> memory;
  uint64_t offset = 0;
  vk::raii::Buffer handle = nullptr;
  vk::Buffer plain;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_BUFFER_H
