#include "vulkan/memory/Storage.h"

#include "core/api/Tensor.h"
#include "vulkan/memory/Barriers.h"

namespace pumice::vulkan {
namespace {

/// A buffer may later get an image as an alias, and images need more alignment.
constexpr uint64_t kAliasAlignment = 4096;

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
  auto place = [&](auto &resource) {
    if (original)
      checkAlias(resource.getRequirements());
    else
      allocate(adapter, resource.getRequirements());
    resource.bind(shared->memory, 0);
  };
  if (scope == schema::Scope::Buffer) {
    place(buffer.emplace(adapter, std::max<uint64_t>(bytes, 1)));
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
  const Image::Shape &shape = image->getShape();
  commands.copyImageToBuffer(image->getHandle(), Image::kLayout, destination,
                             shape.describeCopy({0, shape.countRows()}));
}

void Storage::recordCopyFrom(const Commands &commands, vk::Buffer source) const {
  recordWriteBarrier(commands);
  if (buffer)
    return commands.copyBuffer(source, buffer->getHandle(), vk::BufferCopy{.size = bytes});
  const Image::Shape &shape = image->getShape();
  commands.copyBufferToImage(source, image->getHandle(), Image::kLayout,
                             shape.describeCopy({0, shape.countRows()}));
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

void Storage::waitForUses() const {
  std::unique_lock lock(shared->mutex);
  std::vector<std::weak_ptr<const Fence>> uses = shared->uses;
  lock.unlock();
  for (const auto &use : uses)
    if (std::shared_ptr<const Fence> fence = use.lock())
      fence->wait();
}

} // namespace pumice::vulkan
