#include "rpc/Digest.h"

#include "support/Testing.h"

namespace pumice::rpc {
namespace {

// The digests are those of Python's hashlib, for the bytes 0, 1, ..., 250, 0, 1, ...
TEST(Digests, AreBlake2bOnEitherSideOfABlock) {
  const std::pair<size_t, std::string> cases[] = {
      {0, "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8"},
      {3, "3d8c3d594928271f44aad7a04b177154806867bcf918e1549c0bc16f9da2b09b"},
      {127, "f2fe67ff342e21b8f45e8f2e0bcd1d9243245d50ee6c78042e9c491388791c72"},
      {128, "c3582f71ebb2be66fa5dd750f80baae97554f3b015663c8be377cfcb2488c1d1"},
      {129, "f7f3c46ba2564ff4c4c162da1f5b605f9f1c4aa6a20652a9f9a337c1a2f5b9c9"},
      {256, "582f782226018ec33076bd8d1c42413530ac7e1126260ffc0f306ba3befc3f24"},
      {1000, "b372d0608f720c8c3dd41e9c8eecb10143b41abe520b616607e754bf79c08331"},
  };
  for (const auto &[size, expected] : cases) {
    std::vector<std::byte> bytes(size);
    for (size_t index = 0; index < size; ++index)
      bytes[index] = static_cast<std::byte>(index % 251);
    EXPECT_EQ(toHex(computeDigest(bytes)), expected) << size;
  }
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
