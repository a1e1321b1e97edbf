#include "vulkan/memory/Storage.h"

#include "core/api/Tensor.h"
#include "vulkan/memory/Barriers.h"
#include "vulkan/memory/Import.h"

namespace pumice::vulkan {
namespace {

/// A buffer may later get an image as an alias, and images need more alignment.
constexpr uint64_t kAliasAlignment = 4096;

/// Kernels read and write a port in whole vectors of four elements.
uint64_t countPaddedBytes(const HostType &type) {
  return alignUp(type.getBytes(), 4 * getElementBytes(type.element));
}

Image::Shape getImageShape(const HostType &type, schema::Scope scope) {
  // No device has images this large, so Image refuses a clamped size.
  auto narrow = [](uint64_t size) -> uint32_t { return std::min<uint64_t>(size, UINT32_MAX); };
  TextureExtent extent = getTextureExtent(type, scope);
  return {type.element, narrow(extent.width), narrow(extent.height), narrow(extent.layers)};
}

} // namespace

Storage::Storage(const Adapter &adapter, const HostType &type, schema::Scope scope,
                 const Storage *original)
    : bytes(type.getBytes()), shared(original ? original->shared : std::make_shared<Shared>()) {
  if (original && original->import)
    fail(Error::Kind::Unsupported, "an imported tensor has no aliases\n  import its memory again");
  auto place = [&](auto &resource) {
    if (original)
      checkAlias(resource.getRequirements());
    else
      allocate(adapter, resource.getRequirements());
    resource.bind(shared->memory, 0);
  };
  if (scope == schema::Scope::Buffer) {
    // The bytes after an alias are the original's elements, so it has no padding.
    bindableBytes = original ? bytes : countPaddedBytes(type);
    place(buffer.emplace(adapter, std::max<uint64_t>(bindableBytes, 1)));
    return;
  }
  Image::Shape shape = getImageShape(type, scope);
  if (original && original->image && original->image->getShape() == shape) {
    image = original->image;
    return;
  }
  image = std::make_shared<Image>(adapter, shape);
  place(*image);
}

Storage::Storage(const Adapter &adapter, const HostType &type, const Import &import)
    : bytes(type.getBytes()), import(&import), shared(std::make_shared<Shared>()) {
  if (import.image) {
    image =
        std::make_shared<Image>(adapter, getImageShape(type, schema::Scope::Texture), import.image);
    shared->lastWritten = image;
  } else {
    buffer.emplace(import.buffer);
    bindableBytes = std::min(import.bytes, countPaddedBytes(type));
  }
}

void Storage::allocate(const Adapter &adapter, vk::MemoryRequirements needs) {
  needs.alignment = std::max(needs.alignment, kAliasAlignment);
  shared->memory = std::make_shared<Memory>(adapter.getAllocator(), needs,
                                            buffer ? adapter.getBufferUse() : Memory::Use::Device);
}

void Storage::checkAlias(const vk::MemoryRequirements &needs) const {
  checkAliasFits(needs.size, shared->memory->getSize());
  if (!shared->memory->suits(needs))
    fail(Error::Kind::Unsupported,
         "the alias needs another memory type or alignment than the tensor has\n  make the tensor "
         "in the alias's scope, or copy it");
}

void Storage::recordCopyTo(const Commands &commands, vk::Buffer destination) const {
  if (buffer)
    return commands.copyBuffer(buffer->getHandle(), destination, vk::BufferCopy{.size = bytes});
  image->recordCopyTo(commands, destination);
}

void Storage::recordCopyFrom(const Commands &commands, vk::Buffer source) const {
  recordWriteBarrier(commands);
  if (buffer)
    return commands.copyBuffer(source, buffer->getHandle(), vk::BufferCopy{.size = bytes});
  image->recordCopyFrom(commands, source);
}

void Storage::recordWriteBarrier(const Commands &commands) const {
  if (image)
    recordBarrier(commands, kCopies, kCopies, std::array{image->getHandle()});
  else
    recordBarrier(commands, kCopies, kCopies);
}

bool Storage::isReadable() const {
  std::scoped_lock lock(shared->mutex);
  return !image || shared->lastWritten.lock() == image;
}

void Storage::noteWrite() const {
  std::scoped_lock lock(shared->mutex);
  shared->lastWritten = image;
}

void Storage::noteUse(const std::shared_ptr<const Fence> &fence) const {
  std::scoped_lock lock(shared->mutex);
  std::erase_if(shared->uses, [](const auto &use) { return use.expired(); });
  shared->uses.push_back(fence);
}

std::vector<std::shared_ptr<const Fence>> Storage::getUses() const {
  std::scoped_lock lock(shared->mutex);
  std::vector<std::shared_ptr<const Fence>> fences;
  for (const auto &use : shared->uses)
    if (std::shared_ptr<const Fence> fence = use.lock())
      fences.push_back(std::move(fence));
  return fences;
}

void Storage::waitForUses() const {
  for (const auto &fence : getUses())
    fence->wait();
}

void Storage::waitQuietly() const noexcept {
  for (const auto &fence : getUses())
    fence->waitQuietly();
}

} // namespace pumice::vulkan
