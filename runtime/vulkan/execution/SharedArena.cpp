#include "vulkan/execution/SharedArena.h"

namespace pumice::vulkan {

void SharedArena::add(Member &member) {
  std::scoped_lock lock(membersMutex);
  members.push_back(&member);
}

void SharedArena::remove(Member &member) {
  std::scoped_lock lock(membersMutex);
  std::erase(members, &member);
}

std::shared_ptr<Memory> SharedArena::acquire(const Allocator &allocator,
                                             const vk::MemoryRequirements &needs, size_t part) {
  std::vector<std::weak_ptr<Memory>> &blocks = parts[part];
  std::erase_if(blocks, [](const auto &block) { return block.expired(); });
  for (auto block = blocks.begin(); block != blocks.end(); ++block) {
    std::shared_ptr<Memory> memory = block->lock();
    if (!memory || !memory->suits(needs))
      continue;
    if (memory->getSize() >= needs.size)
      return memory;
    // The old block is freed before the new one is allocated.
    blocks.erase(block);
    std::scoped_lock lock(membersMutex);
    for (Member *member : members)
      member->evict();
    break;
  }
  auto memory = std::make_shared<Memory>(allocator, needs, Memory::Use::Dedicated);
  blocks.push_back(memory);
  return memory;
}

} // namespace pumice::vulkan
