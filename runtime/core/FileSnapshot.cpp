#include "core/FileSnapshot.h"

#include "core/Process.h"
#include "core/Support.h"
#include "schema/Container.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace pumice {
namespace {

/// A block is small enough to stay in the CPU's cache between its read and its copy, and large
/// enough that the system call costs little.
constexpr uint64_t kBlockBytes = 64 << 10;

} // namespace

FileSnapshot::FileSnapshot(int file, std::string name, uint64_t start, uint64_t size)
    : file(fcntl(file, F_DUPFD_CLOEXEC, 0)), name(std::move(name)), start(start), size(size) {
  if (this->file < 0)
    failTo("read", this->name, errno);
  if (uint64_t whole = getFileSize(file, this->name); start > whole || size > whole - start)
    fail(Error::Kind::BadInput, "cannot read ", size, " bytes at offset ", start, " of ",
         this->name, ", which has ", whole);
  checksums = std::vector<std::atomic<uint64_t>>(alignUp(size, kBlockBytes) / kBlockBytes);
}

void FileSnapshot::read(uint64_t offset, uint64_t count, const ByteSource::Visitor &visit) const {
  std::unique_ptr<std::byte[]> buffer(new std::byte[kBlockBytes]);
  while (count > 0) {
    checkInterrupt();
    uint64_t block = offset / kBlockBytes, lead = offset % kBlockBytes;
    std::span bytes(buffer.get(), std::min(kBlockBytes, size - block * kBlockBytes));
    readBlock(block, bytes);
    std::span piece = bytes.subspan(lead, std::min(count, bytes.size() - lead));
    visit(piece);
    offset += piece.size();
    count -= piece.size();
  }
}

void FileSnapshot::readBlock(uint64_t block, std::span<std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    ssize_t got =
        pread(file, &bytes[done], bytes.size() - done, start + block * kBlockBytes + done);
    if (got > 0)
      done += got;
    else if (got == 0)
      failChanged();
    else if (errno != EINTR)
      failTo("read", name, errno);
  }
  uint64_t known = 0, checksum = schema::checksum(bytes) | 1;
  if (!checksums[block].compare_exchange_strong(known, checksum) && known != checksum)
    failChanged();
}

void FileSnapshot::failChanged() const {
  fail(Error::Kind::BadInput, "'", name, "' has been written over since it was opened",
       "\n  open it again; to replace a file that is in use, write a new one and rename it");
}

} // namespace pumice
