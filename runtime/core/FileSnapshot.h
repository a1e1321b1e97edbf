#ifndef PUMICE_CORE_FILESNAPSHOT_H
#define PUMICE_CORE_FILESNAPSHOT_H

#include "core/File.h"

#include <atomic>
#include <string>

namespace pumice {

/// A range of an open file that detects later changes: a read returns the same bytes as the first
/// read, or throws. It keeps a checksum of each block instead of a copy. A memory mapping would not
/// do, because it shows whatever is written over the file, and raises SIGBUS if the file is
/// truncated. Any thread may use it.
class FileSnapshot {
public:
  /// It keeps a descriptor of its own. `name` is for messages.
  FileSnapshot(int file, std::string name, uint64_t start, uint64_t size);

  uint64_t getSize() const { return size; }
  /// Throws at the first block that has changed, before the visitor sees that block.
  void read(uint64_t offset, uint64_t count, const ByteSource::Visitor &visit) const;

private:
  void readBlock(uint64_t block, std::span<std::byte> bytes) const;
  [[noreturn]] void failChanged() const;

  FileDescriptor file;
  std::string name;
  uint64_t start;
  uint64_t size;
  /// Each block's checksum with its lowest bit set, or 0 if the block has not been read yet.
  mutable std::vector<std::atomic<uint64_t>> checksums;
};

} // namespace pumice

#endif // PUMICE_CORE_FILESNAPSHOT_H
