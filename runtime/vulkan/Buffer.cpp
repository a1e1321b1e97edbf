#include "vulkan/Buffer.h"

namespace pumice::vulkan {

using enum vk::BufferUsageFlagBits;

Buffer::Buffer(const Adapter &adapter, uint64_t bytes)
    : handle(adapter.getDevice(),
             {.size = bytes, .usage = eStorageBuffer | eTransferSrc | eTransferDst}) {}

Buffer::Buffer(const Adapter &adapter, uint64_t bytes, Memory::Use use) : Buffer(adapter, bytes) {
  bind(std::make_shared<Memory>(adapter.getAllocator(), getRequirements(), use), 0);
}

void Buffer::bind(std::shared_ptr<const Memory> memory, uint64_t offset) {
  memory->bind(*handle, offset);
  this->memory = std::move(memory);
}

} // namespace pumice::vulkan
