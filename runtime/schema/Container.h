// A module file is a Preamble, the FlatBuffers header (Module.fbs), padding, and the weights.
// All numbers are little-endian.

#ifndef PUMICE_SCHEMA_CONTAINER_H
#define PUMICE_SCHEMA_CONTAINER_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace pumice::schema {

/// As in PNG, the high first byte and the line feed expose a transfer in text mode.
constexpr std::array<char, 8> kMagic = {'\x89', 'P', 'U', 'M', 'I', 'C', 'E', '\n'};
/// The version that the compiler writes. The runtime also reads every earlier one.
constexpr uint32_t kFormatVersion = 2;

/// The weights, and each weight among them, start at a multiple of this many bytes: the largest
/// offset alignment that Vulkan allows a device to ask for.
constexpr uint64_t kWeightAlignment = 256;

struct Preamble {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t headerBytes = 0;
  uint64_t weightBytes = 0;
  uint64_t headerChecksum = 0;
  uint64_t weightChecksum = 0;

  uint64_t weightsOffset() const {
    return (sizeof(Preamble) + headerBytes + kWeightAlignment - 1) / kWeightAlignment *
           kWeightAlignment;
  }
};
static_assert(sizeof(Preamble) == 40);

inline uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

} // namespace pumice::schema

#endif // PUMICE_SCHEMA_CONTAINER_H
