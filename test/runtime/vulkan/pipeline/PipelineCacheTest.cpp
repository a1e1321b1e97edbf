#include "vulkan/pipeline/PipelineCache.h"

#include "core/File.h"
#include "support/Driver.h"
#include "vulkan/pipeline/PipelineFile.h"

namespace pumice::vulkan {
namespace {

TEST(PipelineCache, SharesWhatIsEqualForAsLongAsItIsHeld) {
  std::shared_ptr<Adapter> adapter = shareBestAdapter();
  auto getPipelines = [&](ModuleBuilder builder) {
    return adapter->getPipelineCache().getPipelines(builder.getPlan().kernels);
  };
  auto plain = getPipelines(makeChain(2));
  EXPECT_EQ(getPipelines(makeChain(2)), plain);

  // Kernels for array images have other code, but the same kinds of bindings.
  auto layered = getPipelines(makeChain(2, {.layers = 2}));
  EXPECT_NE(layered[0], plain[0]);
  EXPECT_EQ(&layered[0]->layout, &plain[0]->layout);
  EXPECT_NE(&layered[1]->layout, &plain[0]->layout);

  std::weak_ptr<const Pipeline> watched = plain[0];
  plain.clear();
  EXPECT_TRUE(watched.expired());
}

class PipelinesOnDisk : public testing::Test {
protected:
  /// Loads and runs a model on a fresh device, and tells whether the driver got cached data.
  bool startsWarm() {
    bool isWarm = false;
    driver.wrap<PFN_vkCreatePipelineCache>(
        "vkCreatePipelineCache",
        [&](auto real, VkDevice device, const VkPipelineCacheCreateInfo *info, auto... rest) {
          isWarm = info->initialDataSize != 0;
          if (isWarm && std::exchange(refusesOnce, false))
            return VK_ERROR_INITIALIZATION_FAILED;
          return real(device, info, rest...);
        });
    auto device = driver.open({folder / "cache", [&](const std::string &line) { log += line; }});
    EXPECT_THAT(runOn(*device->load(makeChain(2).build()), Floats(4)), Each(2));
    return isWarm;
  }

  std::filesystem::path findFile() const {
    return *std::filesystem::directory_iterator(folder / "cache/pipelines");
  }

  Driver driver;
  TemporaryFolder folder;
  std::string log;
  bool refusesOnce = false;
};

TEST_F(PipelinesOnDisk, MakeTheSecondStartWarmOnTheSameDriver) {
  EXPECT_FALSE(startsWarm());
  EXPECT_TRUE(startsWarm());
  driver.getSetup().pipelineIdentity += " updated";
  EXPECT_FALSE(startsWarm());
  EXPECT_THAT(log, IsEmpty());
}

TEST_F(PipelinesOnDisk, AreReplacedWhenTruncatedDamagedOrForeign) {
  startsWarm();
  MappedFile good = mapFile(findFile());
  std::span bytes(good.bytes.get(), good.size);
  auto flip = [&](size_t at) {
    std::vector<std::byte> copy(bytes.begin(), bytes.end());
    copy[at] = ~copy[at];
    return copy;
  };
  std::vector<std::byte> truncated(bytes.begin(), bytes.end() - 1);
  for (const std::vector<std::byte> &bad : {{}, truncated, flip(0), flip(good.size - 1)}) {
    writeFile(findFile(), {bad});
    EXPECT_FALSE(startsWarm());
    EXPECT_THAT(std::exchange(log, {}), HasSubstr("ignoring"));
    EXPECT_TRUE(startsWarm());
  }
}

TEST_F(PipelinesOnDisk, AreReplacedWhenTheDriverRefusesThem) {
  startsWarm();
  std::filesystem::file_time_type longAgo = last_write_time(findFile()) - std::chrono::hours(1);
  last_write_time(findFile(), longAgo);
  refusesOnce = true;
  EXPECT_FALSE(startsWarm());
  EXPECT_THAT(log, HasSubstr("which the driver refuses"));
  EXPECT_TRUE(last_write_time(findFile()) != longAgo);
  EXPECT_TRUE(startsWarm());
}

TEST_F(PipelinesOnDisk, AreKeptEvenIfTheDriverCallsThemIncomplete) {
  driver.wrap<PFN_vkGetPipelineCacheData>(
      "vkGetPipelineCacheData",
      [](auto real, VkDevice device, VkPipelineCache cache, size_t *size, void *data) {
        VkResult result = real(device, cache, size, data);
        return data ? VK_INCOMPLETE : result;
      });
  // This ends a caller that keeps asking.
  driver.fail("vkGetPipelineCacheData", VK_ERROR_UNKNOWN, /*successes=*/20);
  EXPECT_FALSE(startsWarm());
  EXPECT_EQ(driver.count("vkGetPipelineCacheData"), 2U);
  EXPECT_TRUE(startsWarm());
}

TEST_F(PipelinesOnDisk, ADriverThatCannotCacheIsNoError) {
  for (const char *function : {"vkCreatePipelineCache", "vkGetPipelineCacheData"}) {
    driver.reset();
    driver.fail(function, VK_ERROR_OUT_OF_HOST_MEMORY);
    EXPECT_FALSE(startsWarm());
    EXPECT_THAT(std::exchange(log, {}), HasSubstr("pipeline cache")) << function;
  }
}

TEST_F(PipelinesOnDisk, AFolderThatCannotBeWrittenIsNoError) {
  writeFile(folder / "cache", {});
  EXPECT_FALSE(startsWarm());
  EXPECT_THAT(log, HasSubstr("pipeline cache"));
}

TEST_F(PipelinesOnDisk, TheOldestGoWhenTheFolderIsFull) {
  namespace fs = std::filesystem;
  fs::path old = folder / "cache/pipelines/old.bin";
  fs::create_directories(old.parent_path());
  writeFile(old, {});
  fs::resize_file(old, kMaxPipelineFolderBytes);
  fs::last_write_time(old, fs::last_write_time(old) - std::chrono::hours(1));
  startsWarm();
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(startsWarm());
}

} // namespace
} // namespace pumice::vulkan
