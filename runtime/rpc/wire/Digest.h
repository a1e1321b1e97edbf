#ifndef PUMICE_RPC_WIRE_DIGEST_H
#define PUMICE_RPC_WIRE_DIGEST_H

#include "core/ByteSource.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace pumice::rpc {

/// XXH3 of 128 bits, with the most significant byte first.
using Digest = std::array<uint8_t, 16>;

Digest computeDigest(std::string_view text);

/// The digest of a module file's preamble, which holds the sizes and checksums of all the rest.
Digest identifyModule(ByteSource file);

/// Takes the same time wherever the two differ.
bool areEqualInConstantTime(const Digest &left, const Digest &right);

std::string toHex(std::span<const uint8_t> bytes);

} // namespace pumice::rpc

#endif // PUMICE_RPC_WIRE_DIGEST_H
