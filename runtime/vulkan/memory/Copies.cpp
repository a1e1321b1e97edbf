#include "vulkan/memory/Copies.h"

#include "vulkan/memory/Barriers.h"
#include "vulkan/memory/Import.h"
#include "vulkan/memory/Uploader.h"

namespace pumice::vulkan {
namespace {

/// Copies whole rows of an image, or bytes of a buffer, to the start of the staging buffer.
void recordReadBack(const Commands &commands, const Storage &source, Range bytes,
                    vk::Buffer staging) {
  recordBarrier(commands, kCopies, kCopies);
  if (const Image *image = source.getImage()) {
    uint64_t rowBytes = image->getShape().getRowBytes();
    Range rows{bytes.begin / rowBytes, bytes.end / rowBytes};
    commands.copyImageToBuffer(image->getHandle(), Image::kLayout, staging,
                               image->getShape().describeCopy(rows));
  } else {
    commands.copyBuffer(source.getBuffer()->getHandle(), staging,
                        vk::BufferCopy{.srcOffset = bytes.begin, .size = bytes.end - bytes.begin});
  }
  recordBarrier(commands, kCopies, kHost);
}

/// Whether one transfer command can do the copy. Otherwise it goes through a scratch buffer.
bool isDirect(const Storage &source, const Storage &destination) {
  const Image *from = source.getImage(), *to = destination.getImage();
  return !source.sharesMemoryWith(destination) &&
         (!from || !to || from->getShape() == to->getShape());
}

void recordDirectCopy(const Commands &commands, const Storage &source, const Storage &destination) {
  if (const Buffer *buffer = source.getBuffer())
    return destination.recordCopyFrom(commands, buffer->getHandle());
  destination.recordWriteBarrier(commands);
  if (const Buffer *buffer = destination.getBuffer())
    return source.recordCopyTo(commands, buffer->getHandle());

  const Image::Shape &shape = source.getImage()->getShape();
  // Each layer is a region of its own. NVIDIA's driver 580 corrupts some layers of a region that
  // has about a hundred.
  std::vector<vk::ImageCopy> regions;
  for (uint32_t index = 0; index < shape.layers; ++index) {
    vk::ImageSubresourceLayers layer{vk::ImageAspectFlagBits::eColor, 0, index, 1};
    regions.push_back({.srcSubresource = layer,
                       .dstSubresource = layer,
                       .extent = {shape.width, shape.height, 1}});
  }
  commands.copyImage(source.getImage()->getHandle(), Image::kLayout,
                     destination.getImage()->getHandle(), Image::kLayout, regions);
}

/// Submits the acquisitions or the releases of those tensors that need them.
void transferOwnership(Context &context, std::span<const SharedStorage> tensors,
                       void (Import::*record)(const Commands &) const) {
  std::vector<const Storage *> shared;
  for (const SharedStorage &tensor : tensors)
    if (tensor->getImport() && tensor->getImport()->changesOwner() &&
        !contains(shared, tensor.get()))
      shared.push_back(tensor.get());
  if (shared.empty())
    return;
  auto fence = context.submitOnce([&](const Commands &commands) {
    for (const Storage *tensor : shared)
      (tensor->getImport()->*record)(commands);
  });
  for (const Storage *tensor : shared)
    tensor->noteUse(fence);
}

} // namespace

void whileAcquired(Context &context, std::span<const SharedStorage> tensors,
                   const std::function<void()> &use) {
  transferOwnership(context, tensors, &Import::recordAcquire);
  try {
    use();
  } catch (...) {
    transferOwnership(context, tensors, &Import::recordRelease);
    throw;
  }
  transferOwnership(context, tensors, &Import::recordRelease);
}

void prepareToRead(Context &context, const SharedStorage &storage) {
  if (storage->isReadable())
    return;
  storage->noteUse(context.submitOnce(
      [&](const Commands &commands) { storage->recordWriteBarrier(commands); }, {storage}));
  storage->noteWrite();
}

void copyFromHost(Context &context, std::span<const std::byte> source, const Storage &destination) {
  destination.waitForUses();
  Uploader uploader(context);
  if (const Image *image = destination.getImage())
    uploader.upload(source, *image);
  else
    uploader.upload(source, *destination.getBuffer(), 0);
  uploader.flush();
  destination.noteWrite();
  context.collect();
}

void copyToHost(Context &context, const SharedStorage &source, std::span<std::byte> destination) {
  if (const Buffer *buffer = source->getBuffer(); buffer && buffer->isCached()) {
    source->waitForUses();
    buffer->getMemory().read(0, destination);
  } else {
    prepareToRead(context, source);
    auto staging = context.getAdapter().borrowStaging(Memory::Use::ReadBack);
    uint64_t unit = buffer ? 1 : source->getImage()->getShape().getRowBytes();
    uint64_t chunk = Adapter::kStagingBytes / unit * unit;
    for (uint64_t done = 0; done < destination.size(); done += chunk) {
      Range bytes{done, std::min<uint64_t>(done + chunk, destination.size())};
      auto record = [&](const Commands &commands) {
        recordReadBack(commands, *source, bytes, staging->getHandle());
      };
      context.submitOnce(record)->wait();
      staging->getMemory().read(0, destination.subspan(done, bytes.end - done));
    }
  }
  context.collect();
}

void copyOnDevice(Context &context, const SharedStorage &source, const SharedStorage &destination) {
  prepareToRead(context, source);
  std::shared_ptr<Buffer> scratch;
  if (!isDirect(*source, *destination))
    scratch =
        std::make_shared<Buffer>(context.getAdapter(), source->getBytes(), Memory::Use::Device);

  auto record = [&](const Commands &commands) {
    if (scratch) {
      recordBarrier(commands, kKernels | kCopies, kCopies);
      source->recordCopyTo(commands, scratch->getHandle());
      destination->recordCopyFrom(commands, scratch->getHandle());
    } else {
      recordDirectCopy(commands, *source, *destination);
    }
    recordBarrier(commands, kCopies, kHost);
  };
  auto fence = context.submitOnce(record, {source, destination, scratch});
  source->noteUse(fence);
  destination->noteUse(fence);
  destination->noteWrite();
}

} // namespace pumice::vulkan
