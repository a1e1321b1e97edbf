// The back end as its users see it, through the core's interfaces.

#include "core/api/Device.h"
#include "support/Kernels.h"
#include "support/ModuleBuilder.h"

namespace pumice {
namespace {

constexpr Extent kOdd{5, 3, 2};

class Vulkan : public testing::Test {
protected:
  std::unique_ptr<Model> load(const ModuleBuilder &builder) {
    return device->load(builder.build());
  }

  std::shared_ptr<Device> device = openDevice("vulkan");
};

TEST_F(Vulkan, TheBareNameOpensTheBestDevice) {
  EXPECT_EQ(device->getSpec(), "vulkan:0");
  EXPECT_THAT(listDevices(),
              testing::Contains(testing::Field(&DeviceInfo::target, device->getTarget())));
  EXPECT_TRUE(isAvailable("vulkan"));
  EXPECT_THAT([] { openDevice("vulkan:99"); }, fails(BadInput, "vulkan:0", device->getName()));
}

TEST_F(Vulkan, MixesBuffersAndImagesInOneKernel) {
  for (Extent extent : {Extent{5, 3, 1}, kOdd}) {
    size_t count = extent.countFloats();
    ModuleBuilder builder(extent);
    uint32_t x = builder.addInput("x");
    uint32_t half = builder.addSum({x}, builder.addImage(DataType::F16));
    uint32_t single = builder.addSum({half}, builder.addImage());
    uint32_t imageWeight = builder.setWeight(builder.addImage(), countFrom(1000, count));
    uint32_t bufferWeight = builder.setWeight(builder.addBuffer(), countFrom(20000, count));
    builder.addSum({x, half, single, imageWeight, bufferWeight}, builder.addOutput("y"));

    Floats expected;
    for (float i : countFrom(0, count))
      expected.push_back(1 + i + (i + 1) + (i + 2) + (1000 + i) + (20000 + i));
    EXPECT_EQ(runOn(*load(builder), countFrom(0, count)), expected);
  }
}

TEST_F(Vulkan, ReadsHalfPrecisionImageWeights) {
  ModuleBuilder builder;
  std::vector<uint16_t> halves = {0x3c00, 0xc000, 0x3800, 0x0000};
  builder.addSum({builder.setWeight(builder.addImage(DataType::F16), halves)},
                 builder.addOutput("y"));
  EXPECT_THAT(valuesOf(load(builder)->run({})[0]), ElementsAre(2, -1, 1.5, 1));
}

TEST_F(Vulkan, SamplesTheNearestTexelOrAZeroBorder) {
  ModuleBuilder builder({.width = 2});
  uint32_t image = builder.setWeight(builder.addImage(), countFrom(1, 8));
  builder.addDispatch(makeBorderKernel(), {image, builder.addOutput("y")});
  EXPECT_THAT(valuesOf(load(builder)->run({})[0]), ElementsAre(1, 2, 3, 4, 0, 0, 0, 0));
}

TEST_F(Vulkan, RunsTheCooperativeMatricesThatItReports) {
  const schema::TargetT &target = device->getTarget();
  auto shape = std::ranges::find_if(target.matrixShapes, [](const auto &shape) {
    return shape->m == shape->n && shape->n == shape->k && shape->operand == DataType::F16 &&
           shape->accumulator == DataType::F32;
  });
  ASSERT_NE(shape, target.matrixShapes.end());
  uint32_t n = (*shape)->n;
  ModuleBuilder builder({n / 4, n});
  builder.addDispatch(makeMatrixKernel(n, target.subgroupSize), {builder.addOutput("y")});
  EXPECT_EQ(valuesOf(load(builder)->run({})[0]), Floats(n * n, 4 * n));
}

TEST_F(Vulkan, ReplaysOnReusedMemory) {
  auto model = load(makeChain(8, kOdd));
  for (int replay = 0; replay < 100; ++replay)
    ASSERT_EQ(runOn(*model, countFrom(replay, kOdd.countFloats())),
              countFrom(replay + 8, kOdd.countFloats()));
}

TEST_F(Vulkan, ComputesRandomGraphs) {
  constexpr float kInput = 3;
  for (uint32_t seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    ModuleBuilder builder(kOdd);
    builder.addInput("x");
    Floats values = {kInput};
    auto addStep = [&](uint32_t result) {
      uint32_t left = random() % values.size(), right = random() % values.size();
      builder.addSum({left, right}, result);
      values.push_back(1 + values[left] + values[right]);
    };
    for (int step = 0; step < 16; ++step)
      addStep(random() % 2 ? builder.addImage() : builder.addBuffer());
    for (const char *name : {"a", "b", "c"})
      addStep(builder.addOutput(name));

    Floats x(kOdd.countFloats(), kInput);
    std::vector<HostTensor> outputs = load(builder)->run({{"x", viewOf(x)}});
    for (size_t output = 0; output < 3; ++output)
      EXPECT_THAT(valuesOf(outputs[output]), Each(values[17 + output])) << "seed " << seed;
  }
}

TEST_F(Vulkan, UnwrittenMemoryIsNanUnderValidation) {
  ModuleBuilder builder;
  builder.addOutput("unwritten");
  builder.addSum({builder.addBuffer()}, builder.addOutput("read"));
  for (const HostTensor &output : load(builder)->run({}))
    EXPECT_THAT(valuesOf(output), Each(testing::IsNan()));
}

TEST_F(Vulkan, RunsEmptyPortsAndPlansWithoutSteps) {
  ModuleBuilder builder({.width = 0});
  builder.addInput("x");
  builder.addOutput("y");
  auto model = load(builder);
  EXPECT_THAT(runOn(*model, {}), IsEmpty());
  EXPECT_EQ(model->benchmark({}, kThreeSamples).samples.size(), 3U);
  EXPECT_THAT(model->profile({}, kThreeSamples).rows, IsEmpty());
}

TEST_F(Vulkan, CopiesPortsThatEndWithinAWord) {
  ModuleBuilder builder = makeChain(1);
  builder.getEntry().outputs[0]->type = DataType::U8;
  builder.getEntry().outputs[0]->shape = {7};
  Floats x = {0, 1, 2, 3};
  EXPECT_THAT(valuesOf<uint8_t>(load(builder)->run({{"x", viewOf(x)}})[0]),
              ElementsAre(0, 0, 0x80, 0x3f, 0, 0, 0));
}

TEST_F(Vulkan, BenchmarksAndProfilesBetweenRuns) {
  auto model = load(makeChain(4, kOdd));
  Benchmark benchmark = model->benchmark({}, kThreeSamples);
  EXPECT_EQ(benchmark.clock, Clock::Device);
  EXPECT_GT(benchmark.deviceMs, 0);
  EXPECT_GT(benchmark.hostMs, benchmark.deviceMs);

  Profile profile = model->profile({}, kThreeSamples);
  ASSERT_EQ(profile.rows.size(), 4U);
  EXPECT_THAT(profile.rows, Each(testing::Field(&Profile::Row::deviceUs, testing::Gt(0))));

  EXPECT_EQ(runOn(*model, countFrom(0, kOdd.countFloats())), countFrom(4, kOdd.countFloats()));
}

TEST_F(Vulkan, AModelOutlivesItsDeviceAndModule) {
  auto model = load(makeChain(2));
  device.reset();
  EXPECT_THAT(runOn(*model, {0, 1, 2, 3}), ElementsAre(2, 3, 4, 5));
}

TEST_F(Vulkan, RefusesAPlanBeyondItsLimits) {
  uint32_t extent = device->getTarget().limits->imageExtent;
  EXPECT_THAT([&] { load(makeChain(2, {.width = extent + 1})); },
              fails(Unsupported, concat(extent + 1, " texels"), device->getName()));
}

TEST_F(Vulkan, AValidationMessageFailsTheCall) {
  ModuleBuilder builder = makeChain(1);
  builder.getPlan().kernels[0]->bindings.pop_back();
  builder.clearSteps();
  EXPECT_THAT([&] { load(builder); }, fails(Internal, "VUID-VkComputePipelineCreateInfo-layout"));
  EXPECT_THAT(runOn(*load(makeChain(1)), {0, 1, 2, 3}), ElementsAre(1, 2, 3, 4));
}

} // namespace
} // namespace pumice
