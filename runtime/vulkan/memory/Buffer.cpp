#include "vulkan/memory/Buffer.h"

namespace pumice::vulkan {
namespace {

vk::BufferCreateInfo describe(const Adapter &adapter, uint64_t bytes,
                              vk::BufferUsageFlags moreUsage) {
  using enum vk::BufferUsageFlagBits;
  if (uint64_t limit = adapter.getSetup().maxAllocationBytes; bytes > limit)
    fail(Error::Kind::OutOfMemory, "a buffer of ", bytes,
         " bytes exceeds the device's largest allocation, ", limit, "\n  split the tensor");
  return {.size = bytes,
          .usage = eStorageBuffer | eUniformBuffer | eIndirectBuffer | eTransferSrc | eTransferDst |
                   moreUsage};
}

} // namespace

Buffer::Buffer(const Adapter &adapter, uint64_t bytes, vk::BufferUsageFlags moreUsage)
    : handle(adapter.getDevice(), describe(adapter, bytes, moreUsage)), plain(handle) {}

Buffer::Buffer(const Adapter &adapter, uint64_t bytes, Memory::Use use,
               vk::BufferUsageFlags moreUsage)
    : Buffer(adapter, bytes, moreUsage) {
  bind(std::make_shared<Memory>(adapter.getAllocator(), getRequirements(), use), 0);
}

void Buffer::bind(std::shared_ptr<const Memory> memory, uint64_t offset) {
  memory->bind(*handle, offset);
  this->memory = std::move(memory);
  this->offset = offset;
}

} // namespace pumice::vulkan
