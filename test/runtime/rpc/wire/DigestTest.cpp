#include "rpc/wire/Digest.h"

#include "support/Testing.h"

namespace pumice::rpc {
namespace {

// As `xxhsum -H2` prints it for an empty file.
TEST(Digests, AreXxh128) {
  EXPECT_EQ(toHex(computeDigest("")), "99aa06d3014798d86001c324468d497f");
}

TEST(Digests, DifferInAnyByte) {
  const Digest digest = computeDigest("token");
  EXPECT_TRUE(areEqualInConstantTime(digest, digest));
  for (size_t index = 0; index < digest.size(); ++index) {
    Digest other = digest;
    other[index] ^= 0x80;
    EXPECT_FALSE(areEqualInConstantTime(digest, other)) << index;
  }
}

} // namespace
} // namespace pumice::rpc
