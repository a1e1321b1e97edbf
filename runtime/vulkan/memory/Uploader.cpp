#include "vulkan/memory/Uploader.h"

#include "vulkan/memory/Barriers.h"

namespace pumice::vulkan {
namespace {

/// A copy to an image must start at a multiple of the texel's size.
constexpr uint64_t kLargestTexelBytes = 16;

void write(const Memory &memory, uint64_t offset, ByteSource bytes) {
  bytes.forEachPiece([&](std::span<const std::byte> piece) {
    memory.write(offset, piece);
    offset += piece.size();
  });
}

} // namespace

void Uploader::upload(ByteSource bytes, const Buffer &buffer, uint64_t offset) {
  if (buffer.isMapped())
    return write(buffer.getMemory(), offset, bytes);
  for (uint64_t done = 0; done < bytes.size();) {
    vk::BufferCopy copy = stage(bytes.subspan(done), 1).setDstOffset(offset + done);
    bufferCopies.emplace_back(buffer.getHandle(), copy);
    done += copy.size;
  }
}

void Uploader::upload(ByteSource texels, const Image &image) {
  const Image::Shape &shape = image.getShape();
  for (uint64_t row = 0; row < shape.countRows();) {
    vk::BufferCopy staged = stage(texels.subspan(row * shape.getRowBytes()), shape.getRowBytes());
    if (row == 0)
      freshImages.push_back(image.getHandle());
    Range rows{row, row + staged.size / shape.getRowBytes()};
    for (const vk::BufferImageCopy &copy : shape.describeCopy(rows, staged.srcOffset))
      imageCopies.emplace_back(image.getHandle(), copy);
    row = rows.end;
  }
}

vk::BufferCopy Uploader::stage(ByteSource bytes, uint64_t unit) {
  if (!staging)
    staging = context.getAdapter().borrowStaging(Memory::Use::Upload);
  if (Adapter::kStagingBytes - used < unit)
    flush();
  vk::BufferCopy copy{
      .srcOffset = used,
      .size = std::min<uint64_t>(bytes.size(), (Adapter::kStagingBytes - used) / unit * unit)};
  write(staging->getMemory(), used, bytes.first(copy.size));
  used = alignUp(used + copy.size, kLargestTexelBytes);
  return copy;
}

void Uploader::flush() {
  if (used == 0)
    return;
  auto recordCopies = [&](const Commands &commands) {
    recordBarrier(commands, kKernels | kCopies, kCopies, freshImages);
    for (const auto &[buffer, copy] : bufferCopies)
      commands.copyBuffer(staging->getHandle(), buffer, copy);
    for (const auto &[image, copy] : imageCopies)
      commands.copyBufferToImage(staging->getHandle(), image, Image::kLayout, copy);
    recordBarrier(commands, kCopies, kKernels | kHost);
  };
  context.submitOnce(recordCopies)->wait();
  used = 0;
  freshImages.clear();
  bufferCopies.clear();
  imageCopies.clear();
}

} // namespace pumice::vulkan
