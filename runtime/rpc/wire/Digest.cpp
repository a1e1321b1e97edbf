#include "rpc/wire/Digest.h"

#include "schema/Container.h"

#include <bit>

namespace pumice::rpc {

Digest computeDigest(std::string_view text) {
  XXH128_canonical_t digest;
  XXH128_canonicalFromHash(&digest, XXH3_128bits(text.data(), text.size()));
  return std::bit_cast<Digest>(digest);
}

Digest identifyModule(ByteSource file) {
  std::vector<std::byte> start = file.first(sizeof(schema::Preamble)).copy();
  return computeDigest({reinterpret_cast<const char *>(start.data()), start.size()});
}

bool areEqualInConstantTime(const Digest &left, const Digest &right) {
  volatile uint8_t difference = 0;
  for (size_t index = 0; index < left.size(); ++index)
    difference = difference | (left[index] ^ right[index]);
  return difference == 0;
}

std::string toHex(std::span<const uint8_t> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (uint8_t byte : bytes)
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

} // namespace pumice::rpc
