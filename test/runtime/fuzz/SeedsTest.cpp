// A fuzzer whose seeds are refused never gets past the first check.

#include "core/File.h"
#include "fuzz/Readers.h"

#include <gtest/gtest.h>

namespace pumice::fuzz {
namespace {

void expectAccepted(std::string_view kind, bool (*read)(std::span<const std::byte>)) {
  size_t count = 0;
  for (const auto &seed :
       std::filesystem::directory_iterator(std::filesystem::path(PUMICE_SEEDS) / kind)) {
    MappedFile file = mapFile(seed);
    EXPECT_TRUE(read({file.bytes.get(), file.size})) << seed;
    // Half of a reply can be a whole request, but these bytes end before the root.
    EXPECT_FALSE(read({file.bytes.get(), 8})) << seed;
    ++count;
  }
  EXPECT_GT(count, 0U);
}

TEST(FuzzSeeds, AreModules) { expectAccepted("module", readModule); }

TEST(FuzzSeeds, AreMessages) { expectAccepted("rpc", readMessage); }

} // namespace
} // namespace pumice::fuzz
