#include "rpc/server/ModuleCache.h"

#include "support/ModuleBuilder.h"

#include <thread>

namespace pumice::rpc {
namespace {

namespace fs = std::filesystem;

/// Its modules are all of one size, and two fit.
class ModuleCaches : public testing::Test {
protected:
  void store(std::string_view key) const { cache.store(computeDigest(key), *module); }
  bool has(std::string_view key) const { return cache.find(computeDigest(key)) != nullptr; }
  size_t countFiles() const {
    return std::ranges::distance(fs::directory_iterator(folder / "modules"));
  }

  TemporaryFolder folder;
  std::shared_ptr<Module> module = makeChain(1).build();
  ModuleCache cache{folder / "", 2 * module->getBytes().size()};
};

TEST_F(ModuleCaches, DropTheLeastRecentlyUsed) {
  store("a");
  store("b");
  std::shared_ptr<Module> inUse = cache.find(computeDigest("b"));
  EXPECT_TRUE(has("a"));
  store("c");
  store("c");
  EXPECT_THAT((std::array{has("a"), has("b"), has("c")}), ElementsAre(true, false, true));
  EXPECT_EQ(inUse->getBytes().copy(), module->getBytes().copy());
}

TEST_F(ModuleCaches, GiveUpNothingForAModuleThatCannotFit) {
  store("a");
  cache.store(computeDigest("large"), *makeChain(100).build());
  EXPECT_TRUE(has("a"));
  EXPECT_EQ(countFiles(), 1);
}

TEST_F(ModuleCaches, RemoveDeadDraftsAndNothingOfOthers) {
  store("a");
  fs::path draft = folder / "modules" / (toHex(computeDigest("b")) + ".pumice.1.tmp");
  fs::path foreign = folder / "modules" / "mine.pumice";
  writeFile(draft, {bytesOf("half")});
  module->save(foreign);
  for (const char *key : {"b", "c", "d"})
    store(key);
  EXPECT_FALSE(fs::exists(draft));
  EXPECT_TRUE(fs::exists(foreign));
  EXPECT_EQ(countFiles(), 3);
}

TEST_F(ModuleCaches, StayWithinTheLimitAmongManyWriters) {
  std::array<std::thread, 4> writers;
  for (std::thread &writer : writers)
    writer = std::thread([&] {
      for (int key = 0; key < 20; ++key)
        EXPECT_NO_THROW(store(std::to_string(key % 5)));
    });
  std::ranges::for_each(writers, &std::thread::join);
  EXPECT_EQ(countFiles(), 2);
}

} // namespace
} // namespace pumice::rpc
