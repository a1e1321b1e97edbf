#include "vulkan/Uploader.h"

#include "vulkan/Barriers.h"

namespace pumice::vulkan {
namespace {

/// A copy to an image must start at a multiple of the texel's size.
constexpr uint64_t kLargestTexelBytes = 16;

} // namespace

Uploader::Uploader(Context &context, uint64_t stagingBytes)
    : context(context), capacity(alignUp(stagingBytes, kLargestTexelBytes)),
      staging(context.getAdapter(), capacity, Memory::Use::Upload) {}

void Uploader::upload(std::span<const std::byte> bytes, const Buffer &buffer, uint64_t offset) {
  for (uint64_t done = 0; done < bytes.size();) {
    vk::BufferCopy copy = stage(bytes.subspan(done), 1).setDstOffset(offset + done);
    bufferCopies.emplace_back(buffer.getHandle(), copy);
    done += copy.size;
  }
}

void Uploader::upload(std::span<const std::byte> texels, const Image &image) {
  const Image::Shape &shape = image.getShape();
  uint64_t layerBytes = texels.size() / shape.layers;
  uint64_t rowBytes = layerBytes / shape.height;
  freshImages.push_back(image.getHandle());
  for (uint32_t layer = 0; layer < shape.layers; ++layer) {
    std::span<const std::byte> layerTexels = texels.subspan(layer * layerBytes, layerBytes);
    for (uint32_t row = 0; row < shape.height;) {
      vk::BufferCopy staged = stage(layerTexels.subspan(row * rowBytes), rowBytes);
      uint32_t rows = staged.size / rowBytes;
      vk::BufferImageCopy copy{.bufferOffset = staged.srcOffset,
                               .imageSubresource = {.aspectMask = vk::ImageAspectFlagBits::eColor,
                                                    .baseArrayLayer = layer,
                                                    .layerCount = 1},
                               .imageOffset = {.y = static_cast<int32_t>(row)},
                               .imageExtent = {shape.width, rows, 1}};
      imageCopies.emplace_back(image.getHandle(), copy);
      row += rows;
    }
  }
}

vk::BufferCopy Uploader::stage(std::span<const std::byte> bytes, uint64_t unit) {
  if (capacity - used < unit)
    flush();
  vk::BufferCopy copy{.srcOffset = used,
                      .size = std::min<uint64_t>(bytes.size(), (capacity - used) / unit * unit)};
  staging.getMemory().write(used, bytes.first(copy.size));
  used = alignUp(used + copy.size, kLargestTexelBytes);
  return copy;
}

void Uploader::flush() {
  context.execute(context.record([&](const Commands &commands) {
    recordBarrier(commands, kCopies, kCopies, freshImages);
    for (const auto &[buffer, copy] : bufferCopies)
      commands.copyBuffer(staging.getHandle(), buffer, copy);
    for (const auto &[image, copy] : imageCopies)
      commands.copyBufferToImage(staging.getHandle(), image, Image::kLayout, copy);
    recordBarrier(commands, kCopies, kKernels);
  }));
  used = 0;
  freshImages.clear();
  bufferCopies.clear();
  imageCopies.clear();
}

} // namespace pumice::vulkan
