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

namespace fs = std::filesystem;

void writeAll(int file, std::span<const std::byte> bytes, const fs::path &name) {
  while (!bytes.empty()) {
    ssize_t written = write(file, bytes.data(), bytes.size());
    if (written >= 0)
      bytes = bytes.subspan(written);
    else if (errno != EINTR)
      failTo("write", name, errno);
  }
}

/// Follows a chain of symbolic links. The path at its end need not exist.
fs::path followLinks(const fs::path &start) {
  constexpr int kMaxLinks = 40; // Linux follows no more.
  fs::path path = start;
  for (int links = 0; links <= kMaxLinks; ++links) {
    std::error_code isNoLink;
    fs::path target = fs::read_symlink(path, isNoLink);
    if (isNoLink)
      return path;
    path = path.parent_path() / target;
  }
  failTo("write", start, ELOOP);
}

} // namespace

FileDescriptor::~FileDescriptor() {
  if (number >= 0)
    close(number);
}

void failTo(std::string_view verb, const fs::path &path, int error) {
  fail(Error::Kind::BadInput, "cannot ", verb, " '", path.string(),
       "': ", std::generic_category().message(error));
}

FileDescriptor openForReading(const fs::path &path) {
  // Without O_NONBLOCK, opening a named pipe would wait for its writer.
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file < 0)
    failTo("read", path, errno);
  return file;
}

uint64_t getFileSize(int file, const fs::path &name) {
  struct stat status;
  if (fstat(file, &status) != 0)
    failTo("read", name, errno);
  if (!S_ISREG(status.st_mode))
    fail(Error::Kind::BadInput, "cannot read '", name.string(), "': it is not a regular file");
  return status.st_size;
}

MappedFile mapFile(const fs::path &path) {
  FileDescriptor file = openForReading(path);
  size_t size = getFileSize(file, path);
  if (size == 0)
    return {};
  void *address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (address == MAP_FAILED)
    failTo("map", path, errno);
  auto unmap = [address, size](const std::byte *) { munmap(address, size); };
  return {{static_cast<const std::byte *>(address), unmap}, size};
}

void writeFile(const fs::path &path, std::initializer_list<ByteSource> parts) {
  // This also fails for a link that the system would refuse to follow.
  struct stat old;
  bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT)
    failTo("write", path, errno);
  if (exists && S_ISDIR(old.st_mode))
    failTo("write", path, EISDIR);
  // Renaming would put the file in the place of a pipe or a device.
  if (exists && !S_ISREG(old.st_mode))
    fail(Error::Kind::BadInput, "cannot write '", path.string(), "': it is not a regular file");

  fs::path target = followLinks(path);
  std::string draft = concat(target.string(), ".", std::random_device()(), ".tmp");
  mode_t permissions = exists ? old.st_mode & 0777 : 0666;
  FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
  if (file < 0)
    failTo("write", path, errno);
  try {
    // This undoes the umask. A file system without permissions may refuse.
    if (exists)
      fchmod(file, permissions);
    for (const ByteSource &part : parts)
      part.forEachPiece([&](auto piece) { writeAll(file, piece, path); });
    if (rename(draft.c_str(), target.c_str()) != 0)
      failTo("write", path, errno);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

} // namespace pumice
