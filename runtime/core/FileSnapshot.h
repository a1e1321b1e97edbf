#ifndef PUMICE_CORE_FILESNAPSHOT_H
#define PUMICE_CORE_FILESNAPSHOT_H

#include "core/File.h"

#include <atomic>
#include <string>

namespace pumice {

/// A part of an open file, which reads as it did the first time, or not at all. It keeps a checksum
/// of each block instead of a copy. A mapping would show whatever is written over the file, and
/// raise SIGBUS once that is cut short. Any thread may use it.
class FileSnapshot {
public:
  /// It keeps a descriptor of its own. `name` is for messages.
  FileSnapshot(int file, std::string name, uint64_t start, uint64_t size);

  uint64_t getSize() const { return size; }
  /// Throws at the first block that has changed, before the visitor sees any of that.
  void read(uint64_t offset, uint64_t count, const ByteSource::Visitor &visit) const;

private:
  void readBlock(uint64_t block, std::span<std::byte> bytes) const;
  [[noreturn]] void failChanged() const;

  FileDescriptor file;
  std::string name;
  uint64_t start;
  uint64_t size;
  /// Odd numbers, or 0 for a block that has not been read yet.
  mutable std::vector<std::atomic<uint64_t>> checksums;
};

} // namespace pumice

#endif // PUMICE_CORE_FILESNAPSHOT_H
