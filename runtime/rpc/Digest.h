#ifndef PUMICE_RPC_DIGEST_H
#define PUMICE_RPC_DIGEST_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace pumice::rpc {

/// BLAKE2b of 256 bits, with no key (RFC 7693). Unlike a checksum, it cannot be forged.
using Digest = std::array<uint8_t, 32>;

Digest computeDigest(std::span<const std::byte> bytes);
inline Digest computeDigest(std::string_view text) {
  return computeDigest(std::as_bytes(std::span(text)));
}

/// Takes the same time wherever the two differ.
bool areEqualInConstantTime(const Digest &left, const Digest &right);

std::string toHex(std::span<const uint8_t> bytes);

} // namespace pumice::rpc

#endif // PUMICE_RPC_DIGEST_H
