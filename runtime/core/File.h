#ifndef PUMICE_CORE_FILE_H
#define PUMICE_CORE_FILE_H

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>

namespace pumice {

/// Closes a file or a socket. A negative number stands for none.
class FileDescriptor {
public:
  explicit FileDescriptor(int number = -1) : number(number) {}
  FileDescriptor(FileDescriptor &&other) noexcept : number(std::exchange(other.number, -1)) {}
  FileDescriptor &operator=(FileDescriptor &&other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~FileDescriptor();

  operator int() const { return number; }

private:
  int number;
};

/// A read-only mapping, which lasts as long as any copy of `bytes`.
struct MappedFile {
  std::shared_ptr<const std::byte[]> bytes;
  size_t size = 0;
};

MappedFile mapFile(const std::filesystem::path &path);
/// Maps a part of an open file, which may be closed afterwards.
MappedFile mapFileRange(int file, uint64_t offset, size_t size);

/// Writes the parts in a row. The path holds the old file or the whole new one at every moment, and
/// mappings of the old one stay intact.
void writeFile(const std::filesystem::path &path,
               std::initializer_list<std::span<const std::byte>> parts);

} // namespace pumice

#endif // PUMICE_CORE_FILE_H
