#ifndef PUMICE_VULKAN_MEMORY_STORAGE_H
#define PUMICE_VULKAN_MEMORY_STORAGE_H

#include "core/Scope.h"
#include "vulkan/device/Context.h"
#include "vulkan/device/Job.h"
#include "vulkan/memory/Buffer.h"
#include "vulkan/memory/Image.h"

namespace pumice::vulkan {

class Import;

/// Owns the buffer or image of a Tensor. Aliases of the tensor have a Storage each, and share one
/// Memory. It is thread-safe.
class Storage {
public:
  /// Allocates new memory, or aliases that of `original` if it is given.
  Storage(const Adapter &adapter, const HostType &type, schema::Scope scope,
          const Storage *original = nullptr);
  /// Lies on foreign memory. It must not be used once the import is gone.
  Storage(const Adapter &adapter, const HostType &type, const Import &import);

  uint64_t getBytes() const { return bytes; }
  /// The bytes of its buffer that a kernel may bind, padding included. It is 0 for an image.
  uint64_t getBindableBytes() const { return bindableBytes; }
  /// Null unless the memory is foreign.
  const Import *getImport() const { return import; }
  /// Exactly one of these two returns null.
  const Buffer *getBuffer() const { return buffer ? &*buffer : nullptr; }
  const Image *getImage() const { return image.get(); }
  bool sharesMemoryWith(const Storage &other) const { return shared == other.shared; }

  /// Records a copy of all elements to a buffer, in row-major order. The caller adds the barriers.
  void recordCopyTo(const Commands &commands, vk::Buffer destination) const;
  /// Records recordWriteBarrier(), then a copy of all elements from a buffer.
  void recordCopyFrom(const Commands &commands, vk::Buffer source) const;
  /// Records the barrier that must precede a copy to all elements. It discards an image's contents.
  void recordWriteBarrier(const Commands &commands) const;

  /// Returns false for an image whose contents and layout are undefined: it was never written, or
  /// an alias has written its memory since.
  bool isReadable() const;
  /// Marks this storage as the last of its aliases to be written.
  void noteWrite() const;
  /// Remembers a submission that accesses the memory.
  void noteUse(const std::shared_ptr<const Fence> &fence) const;
  /// Waits for all submissions that noteUse() was given, on this storage or on an alias.
  void waitForUses() const;
  /// Likewise, but ignores a lost device, so that destructors can call it.
  void waitQuietly() const noexcept;
  /// The paced runs that may still submit uses of this storage or of an alias.
  JobList &getJobs() const { return shared->jobs; }

private:
  /// The state that all aliases share.
  struct Shared {
    std::shared_ptr<const Memory> memory;
    std::mutex mutex;
    std::weak_ptr<const Image> lastWritten;
    /// A Context owns each fence until it signals, so an expired pointer means a completed use.
    std::vector<std::weak_ptr<const Fence>> uses;
    JobList jobs;
  };

  void allocate(const Adapter &adapter, vk::MemoryRequirements needs);
  std::vector<std::shared_ptr<const Fence>> getUses() const;
  void checkAlias(const vk::MemoryRequirements &needs) const;

  uint64_t bytes;
  uint64_t bindableBytes = 0;
  const Import *import = nullptr;
  std::shared_ptr<Shared> shared;
  std::optional<Buffer> buffer;
  std::shared_ptr<Image> image;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_STORAGE_H
