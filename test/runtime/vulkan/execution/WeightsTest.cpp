#include "vulkan/execution/Weights.h"

#include "core/api/Device.h"
#include "support/Driver.h"

namespace pumice::vulkan {
namespace {

TEST(Weights, ThousandsShareAFewAllocations) {
  ModuleBuilder builder;
  uint32_t sum = builder.addSum({}, builder.addBuffer());
  float expected = 1;
  for (int index = 0; index < 5000; ++index) {
    uint32_t weight =
        builder.setWeight(index % 10 ? builder.addBuffer() : builder.addImage(), Floats(4, index));
    if (index % 357 == 0) {
      sum = builder.addSum({sum, weight}, builder.addBuffer());
      expected += index + 1;
    }
  }
  builder.addSum({sum}, builder.addOutput("y"));
  auto model = openDevice("vulkan")->load(builder.build());
  EXPECT_THAT(valuesOf(model->run({})[0]), Each(expected + 1));

  VmaTotalStatistics statistics;
  vmaCalculateStatistics(shareBestAdapter()->getAllocator().getHandle(), &statistics);
  EXPECT_THAT(statistics.total.statistics.blockCount,
              testing::AllOf(testing::Ge(1), testing::Le(4)));
}

TEST(Weights, LargerOnesThanTheStagingBufferArriveWhole) {
  constexpr Extent kNineMegabytes{601, 313, 3};
  size_t count = kNineMegabytes.countFloats();
  ModuleBuilder builder(kNineMegabytes);
  builder.addSum({builder.setWeight(builder.addBuffer(), countFrom(0, count))},
                 builder.addOutput("buffer"));
  builder.addSum({builder.setWeight(builder.addImage(), countFrom(7, count))},
                 builder.addOutput("image"));
  Driver driver;
  auto check = [&](std::shared_ptr<Module> module, bool hasUnifiedMemory) {
    driver.getSetup().hasUnifiedMemory = hasUnifiedMemory;
    std::vector<HostTensor> outputs = driver.open()->load(std::move(module))->run({});
    EXPECT_TRUE(valuesOf(outputs[0]) == countFrom(1, count));
    EXPECT_TRUE(valuesOf(outputs[1]) == countFrom(8, count));
  };
  check(builder.build(), false);
  TemporaryFolder folder;
  builder.build()->save(folder / "module");
  for (bool hasUnifiedMemory : {false, true})
    check(Module::open(folder / "module"), hasUnifiedMemory);
}

} // namespace
} // namespace pumice::vulkan
