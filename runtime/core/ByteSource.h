#ifndef PUMICE_CORE_BYTESOURCE_H
#define PUMICE_CORE_BYTESOURCE_H

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace pumice {

class FileSnapshot;

/// A view of bytes that lie in memory, or else in a file, from which they are read in small pieces.
/// Reading throws if that file has changed.
class ByteSource {
public:
  using Visitor = std::function<void(std::span<const std::byte> piece)>;

  ByteSource() = default;
  template <std::convertible_to<std::span<const std::byte>> Bytes>
  ByteSource(const Bytes &bytes) : memory(std::data(bytes)), count(std::size(bytes)) {}
  explicit ByteSource(const FileSnapshot &file);

  uint64_t size() const { return count; }
  ByteSource subspan(uint64_t start, uint64_t length) const;
  ByteSource subspan(uint64_t start) const { return subspan(start, count - start); }
  /// Returns the first bytes, or all of them if there are fewer.
  ByteSource first(uint64_t length) const { return subspan(0, std::min(length, count)); }

  /// Visits all bytes in order. A piece is valid only during its call.
  void forEachPiece(const Visitor &visit) const;
  void copyTo(std::byte *destination) const;
  std::vector<std::byte> copy() const;
  bool isInMemory() const { return file == nullptr; }
  /// Throws unless the bytes lie in memory.
  std::span<const std::byte> getMemory() const;

private:
  const std::byte *memory = nullptr;
  const FileSnapshot *file = nullptr;
  uint64_t offset = 0;
  uint64_t count = 0;
};

} // namespace pumice

#endif // PUMICE_CORE_BYTESOURCE_H
