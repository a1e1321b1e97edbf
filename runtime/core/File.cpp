#include "core/File.h"

#include "core/Support.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace pumice {
namespace {

[[noreturn]] void failTo(std::string_view verb, const std::filesystem::path &path, int error) {
  fail(Error::Kind::BadInput, "cannot ", verb, " '", path.string(),
       "': ", std::generic_category().message(error));
}

bool writeAll(int file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    ssize_t written = write(file, bytes.data(), bytes.size());
    if (written >= 0)
      bytes = bytes.subspan(written);
    else if (errno != EINTR)
      return false;
  }
  return true;
}

uint64_t getFileSize(int file, const std::filesystem::path &name) {
  struct stat status;
  if (fstat(file, &status) != 0)
    failTo("read", name, errno);
  if (!S_ISREG(status.st_mode))
    fail(Error::Kind::BadInput, "cannot read '", name.string(), "': it is not a regular file");
  return status.st_size;
}

MappedFile map(int file, const std::filesystem::path &name, uint64_t offset, size_t size) {
  if (size == 0)
    return {};
  size_t lead = offset % sysconf(_SC_PAGESIZE);
  size_t length = lead + size;
  void *address = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file, offset - lead);
  if (address == MAP_FAILED)
    failTo("map", name, errno);
  auto unmap = [address, length](const std::byte *) { munmap(address, length); };
  return {{static_cast<const std::byte *>(address) + lead, unmap}, size};
}

} // namespace

FileDescriptor::~FileDescriptor() {
  if (number >= 0)
    close(number);
}

MappedFile mapFile(const std::filesystem::path &path) {
  // Without O_NONBLOCK, opening a named pipe would wait for its writer.
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file < 0)
    failTo("read", path, errno);
  return map(file, path, 0, getFileSize(file, path));
}

MappedFile mapFileRange(int file, uint64_t offset, size_t size) {
  std::string name = concat("file descriptor ", file);
  if (uint64_t whole = getFileSize(file, name); offset > whole || size > whole - offset)
    fail(Error::Kind::BadInput, "cannot read ", size, " bytes at offset ", offset, " of ", name,
         ", which has ", whole);
  return map(file, name, offset, size);
}

void writeFile(const std::filesystem::path &path,
               std::initializer_list<std::span<const std::byte>> parts) {
  // Renaming would put the file in the place of a pipe or a device.
  if (std::error_code reportedByOpen; std::filesystem::is_other(path, reportedByOpen))
    fail(Error::Kind::BadInput, "cannot write '", path.string(), "': it is not a regular file");
  std::string draft = concat(path.string(), ".", std::random_device()(), ".tmp");
  FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file < 0)
    failTo("write", path, errno);
  bool written = std::ranges::all_of(parts, [&](auto part) { return writeAll(file, part); });
  if (!written || rename(draft.c_str(), path.c_str()) != 0) {
    int error = errno;
    unlink(draft.c_str());
    failTo("write", path, error);
  }
}

} // namespace pumice
