// Turns an application's memory into a buffer or an image of our VkDevice.

#ifndef PUMICE_VULKAN_MEMORY_IMPORT_H
#define PUMICE_VULKAN_MEMORY_IMPORT_H

#include "core/api/Interop.h"
#include "vulkan/device/Adapter.h"

#include <bit>

namespace pumice::vulkan {

/// Owns whatever Vulkan objects an import took. The GPU must be done with them when it is
/// destroyed.
class Import {
public:
  virtual ~Import() = default;

  /// Whether each use must come between the following two, which transfer queue family ownership.
  bool changesOwner() const { return owner != vk::QueueFamilyIgnored; }
  virtual void recordAcquire(const Commands &commands) const;
  virtual void recordRelease(const Commands &commands) const;

  /// One of these holds the tensor's elements. `bytes` is the size of the buffer.
  vk::Buffer buffer;
  vk::Image image;
  uint64_t bytes = 0;
  bool isReadOnly = false;

  /// The queue families that have the memory between our uses, and during them.
  uint32_t owner = vk::QueueFamilyIgnored;
  uint32_t family = 0;

  vk::raii::DeviceMemory memory = nullptr;
  vk::raii::Buffer ownBuffer = nullptr;
};

std::unique_ptr<Import> importMemory(const Adapter &adapter, const HostType &type,
                                     const ForeignMemory &foreign);

/// Throws unless the VkDevice has this extension. `subject` is what needs it.
void requireExtension(const Adapter &adapter, const char *extension, std::string_view subject);

/// Throws unless the VkDevice is the application's, which alone can have made such an object.
void requireBorrowed(const Adapter &adapter, uint64_t handle, std::string_view subject);

/// A non-dispatchable handle is a pointer or a uint64_t, depending on the platform.
template <typename Handle>
Handle toHandle(uint64_t number) {
  return Handle(std::bit_cast<typename Handle::CType>(number));
}

/// What importing one allocation takes.
struct ExternalAllocation {
  vk::ExternalMemoryHandleTypeFlagBits handleType;
  uint64_t bytes;
  uint32_t memoryTypes;
  /// The pNext chain for vkAllocateMemory.
  const void *chain;
};

/// Creates a buffer of `bytes` at the start of the allocation. `onAllocated` is called as soon as
/// the driver has taken the allocation's handle.
std::unique_ptr<Import> importBuffer(
    const Adapter &adapter, uint64_t bytes, const ExternalAllocation &allocation,
    const std::function<void()> &onAllocated = [] {});

/// Throws unless a tensor of this type fits into `bytes`.
void checkRoom(const HostType &type, uint64_t bytes);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_IMPORT_H
