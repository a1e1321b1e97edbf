#include "rpc/server/DataBuffer.h"

#include <sys/mman.h>

namespace pumice::rpc {
namespace {

constexpr size_t kHugePage = 2 << 20;

std::shared_ptr<std::byte[]> allocate(size_t bytes) {
  // Small blocks get no huge pages: aligning and advising them would only fragment the heap.
  if (bytes < kHugePage)
    return std::shared_ptr<std::byte[]>(new std::byte[bytes]);

  // With small pages, the page faults would take as long as the transfer itself. The kernel may
  // ignore the advice.
  std::shared_ptr<std::byte[]> memory(
      new (std::align_val_t(kHugePage)) std::byte[bytes],
      [](std::byte *block) { operator delete[](block, std::align_val_t(kHugePage)); });
  madvise(memory.get(), bytes, MADV_HUGEPAGE);
  return memory;
}

} // namespace

std::span<std::byte> DataBuffer::resize(size_t bytes) {
  if (bytes > capacity) {
    *this = {};
    memory = allocate(bytes);
    capacity = bytes;
  }
  size = bytes;
  return get();
}

MappedFile DataBuffer::take() {
  DataBuffer taken = std::exchange(*this, {});
  return {taken.memory, taken.size};
}

} // namespace pumice::rpc
