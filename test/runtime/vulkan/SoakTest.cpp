// Counts the Vulkan objects that are alive. bench/soak.py watches all that a process can see.

#include "support/Driver.h"

namespace pumice::vulkan {
namespace {

/// By the function that makes them.
using Objects = std::map<std::string, size_t>;

/// The back end makes and frees even command buffers and pipelines one at a time.
Objects countLiveObjects(const Driver &driver) {
  Objects objects;
  auto count = [&](const std::string &making, const std::string &freeing) {
    objects[making] = driver.count(making) - driver.count(freeing);
  };
  count("vkAllocateCommandBuffers", "vkFreeCommandBuffers");
  count("vkAllocateMemory", "vkFreeMemory");
  count("vkCreateComputePipelines", "vkDestroyPipeline");
  for (const char *kind : {"Buffer", "CommandPool", "DescriptorPool", "DescriptorSetLayout",
                           "Device", "Fence", "Image", "ImageView", "PipelineCache",
                           "PipelineLayout", "QueryPool", "Sampler", "ShaderModule"})
    count(concat("vkCreate", kind), concat("vkDestroy", kind));
  return objects;
}

class Soak : public testing::Test {
protected:
  /// Each call that does not wait is followed by one that does, so pools need not grow by chance.
  void use(Model &model) {
    auto timer = device->startTimer();
    auto x = device->createTensor(viewOf(values).type, Scope::Texture);
    auto y = device->createTensor(x->getType());
    x->write(viewOf(values));
    model.submit({{"x", x}}, std::vector<Output>{y})->wait();
    model.clone()->submit({{"x", x}}, std::vector<Output>{y});
    runOn(model, values);
    model.profile({}, kThreeSamples);
    timer->stop();
    timer->getElapsed();
    valuesOf(*x);
  }

  void expectFlat(const std::function<void()> &round) {
    round();
    round();
    Objects before = countLiveObjects(driver);
    for (int repeat = 0; repeat < 10; ++repeat)
      round();
    EXPECT_EQ(countLiveObjects(driver), before);
  }

  Driver driver;
  TemporaryFolder folder;
  std::shared_ptr<Device> device = driver.open({.cacheFolder = folder / "cache"});
  std::shared_ptr<Module> module = makeChain(2).build();
  Floats values = Floats(4);
};

TEST_F(Soak, RunsLeaveNoObjectBehind) {
  auto model = device->load(module);
  expectFlat([&] { use(*model); });
}

TEST_F(Soak, LoadsLeaveNoObjectBehind) {
  expectFlat([&] { use(*device->load(module)); });
}

TEST_F(Soak, EveryObjectEndsWithTheDevice) {
  use(*device->load(module));
  device.reset();
  for (const auto &[making, alive] : countLiveObjects(driver)) {
    EXPECT_GT(driver.count(making), 0U) << making;
    EXPECT_EQ(alive, 0U) << making;
  }
}

} // namespace
} // namespace pumice::vulkan
