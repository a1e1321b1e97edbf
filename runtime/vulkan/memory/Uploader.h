#ifndef PUMICE_VULKAN_MEMORY_UPLOADER_H
#define PUMICE_VULKAN_MEMORY_UPLOADER_H

#include "core/ByteSource.h"
#include "vulkan/device/Context.h"
#include "vulkan/memory/Buffer.h"
#include "vulkan/memory/Image.h"

namespace pumice::vulkan {

/// Copies any amount of host data to the device through one of the adapter's staging buffers, with
/// a submission each time that is full. The destinations must live until `flush`.
class Uploader {
public:
  explicit Uploader(Context &context) : context(context) {}

  /// Writes mapped memory at once, so the GPU must be done with it. The buffer starts its memory.
  void upload(ByteSource bytes, const Buffer &buffer, uint64_t offset);
  /// Fills a whole image from tightly packed texels.
  void upload(ByteSource texels, const Image &image);

  /// Returns once kernels can read all that was uploaded.
  void flush();

private:
  /// Stages as many whole units from the front of `bytes` as fit, and at least one.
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
