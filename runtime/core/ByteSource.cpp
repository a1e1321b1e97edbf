#include "core/ByteSource.h"

#include "core/Error.h"
#include "core/FileSnapshot.h"

namespace pumice {

ByteSource::ByteSource(const FileSnapshot &file) : file(&file), count(file.getSize()) {}

ByteSource ByteSource::subspan(uint64_t start, uint64_t length) const {
  ByteSource part = *this;
  part.offset += start;
  part.count = length;
  return part;
}

void ByteSource::forEachPiece(const Visitor &visit) const {
  if (isInMemory())
    visit(getMemory());
  else
    file->read(offset, count, visit);
}

void ByteSource::copyTo(std::byte *destination) const {
  forEachPiece([&](auto piece) { destination = std::ranges::copy(piece, destination).out; });
}

std::vector<std::byte> ByteSource::copy() const {
  std::vector<std::byte> bytes(count);
  copyTo(bytes.data());
  return bytes;
}

std::span<const std::byte> ByteSource::getMemory() const {
  if (!isInMemory())
    throw Error(Error::Kind::Internal, "bytes that lie in a file were asked for in memory");
  return {memory + offset, static_cast<size_t>(count)};
}

} // namespace pumice
