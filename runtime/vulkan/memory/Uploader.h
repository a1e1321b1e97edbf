#ifndef PUMICE_VULKAN_MEMORY_UPLOADER_H
#define PUMICE_VULKAN_MEMORY_UPLOADER_H

#include "core/ByteSource.h"
#include "vulkan/device/Context.h"
#include "vulkan/memory/Buffer.h"
#include "vulkan/memory/Image.h"

namespace pumice::vulkan {

/// Uploads any amount of host data through one of the adapter's staging buffers. It batches the
/// copies, and submits them whenever that buffer is full. The destinations must stay alive until
/// flush().
class Uploader {
public:
  explicit Uploader(Context &context) : context(context) {}

  /// A mapped buffer is written directly, so the GPU must not be using it. The buffer must be bound
  /// at offset 0 of its Memory.
  void upload(ByteSource bytes, const Buffer &buffer, uint64_t offset);
  /// Fills a whole image from tightly packed texels.
  void upload(ByteSource texels, const Image &image);

  /// Submits the pending copies, and waits until kernels can read the data.
  void flush();

private:
  /// Copies a prefix of `bytes` into the staging buffer, and returns where it lies. The prefix is
  /// the largest multiple of `unit` that fits. If not even one unit fits, this flushes first.
  vk::BufferCopy stage(ByteSource bytes, uint64_t unit);

  Context &context;
  std::shared_ptr<const Buffer> staging;
  uint64_t used = 0;
  std::vector<vk::Image> freshImages;
  std::vector<std::pair<vk::Buffer, vk::BufferCopy>> bufferCopies;
  std::vector<std::pair<vk::Image, vk::BufferImageCopy>> imageCopies;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_UPLOADER_H
