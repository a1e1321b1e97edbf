#ifndef PUMICE_VULKAN_MEMORY_STORAGE_H
#define PUMICE_VULKAN_MEMORY_STORAGE_H

#include "core/Scope.h"
#include "vulkan/device/Context.h"
#include "vulkan/memory/Buffer.h"
#include "vulkan/memory/Image.h"

namespace pumice::vulkan {

/// The buffer or image of a tensor, on memory that its aliases share. Any thread may use it.
class Storage {
public:
  /// Has memory of its own, or else lies on that of `original`.
  Storage(const Adapter &adapter, const HostType &type, schema::Scope scope,
          const Storage *original = nullptr);

  uint64_t getBytes() const { return bytes; }
  /// One of these two is null.
  const Buffer *getBuffer() const { return buffer ? &*buffer : nullptr; }
  const Image *getImage() const { return image.get(); }
  bool sharesMemoryWith(const Storage &other) const { return shared == other.shared; }

  /// These copy all elements, in row-major order. A write starts with the barrier that it needs.
  void recordCopyTo(const Commands &commands, vk::Buffer destination) const;
  void recordCopyFrom(const Commands &commands, vk::Buffer source) const;
  /// Lets a copy overwrite all elements.
  void recordWriteBarrier(const Commands &commands) const;

  /// False for an image that nothing has written, or whose memory an alias has written since.
  bool isReadable() const;
  void noteWrite() const;
  void noteUse(const std::shared_ptr<const Fence> &fence) const;
  /// Waits until the GPU is done with the memory.
  void waitForUses() const;

private:
  /// What aliases have in common.
  struct Shared {
    std::shared_ptr<const Memory> memory;
    std::mutex mutex;
    std::weak_ptr<const Image> lastWritten;
    /// A context holds each fence for as long as it is not done.
    std::vector<std::weak_ptr<const Fence>> uses;
  };

  void allocate(const Adapter &adapter, vk::MemoryRequirements needs);
  void checkAlias(const vk::MemoryRequirements &needs) const;

  uint64_t bytes;
  std::shared_ptr<Shared> shared;
  std::optional<Buffer> buffer;
  std::shared_ptr<Image> image;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_STORAGE_H
