#ifndef PUMICE_CORE_FILE_H
#define PUMICE_CORE_FILE_H

#include "core/ByteSource.h"

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>

namespace pumice {

/// Owns the descriptor of a file or a socket. A negative number stands for none.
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
  /// Leaves it open, for another owner.
  void release() { number = -1; }

private:
  int number;
};

/// Throws "cannot VERB 'PATH'", with the meaning of a value of errno.
[[noreturn]] void failTo(std::string_view verb, const std::filesystem::path &path, int error);

FileDescriptor openForReading(const std::filesystem::path &path);
/// Throws unless it is a regular file.
uint64_t getFileSize(int file, const std::filesystem::path &name);

/// A read-only mapping, which lasts as long as any copy of `bytes`.
struct MappedFile {
  std::shared_ptr<const std::byte[]> bytes;
  size_t size = 0;
};

/// Use this only for a file that is read at once. One that stays open needs a FileSnapshot.
MappedFile mapFile(const std::filesystem::path &path);

/// Writes the parts one after the other, and replaces the file atomically, so whoever has the old
/// one open is not disturbed. If the path is a symbolic link, its target is replaced. The new file
/// gets the permissions of the old one.
void writeFile(const std::filesystem::path &path, std::initializer_list<ByteSource> parts);

} // namespace pumice

#endif // PUMICE_CORE_FILE_H
