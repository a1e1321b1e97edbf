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

  vk::MemoryRequirements getRequirements() const { return handle.getMemoryRequirements(); }
  void bind(std::shared_ptr<const Memory> memory, uint64_t offset);

  vk::Buffer getHandle() const { return handle; }
  const Memory &getMemory() const { return *memory; }

private:
  std::shared_ptr<const Memory> memory;
  vk::raii::Buffer handle;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_BUFFER_H
