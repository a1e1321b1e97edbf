// How a model runs: with tensors, without waiting, as a clone, and in several submissions.

#include "support/Driver.h"
#include "support/Kernels.h"
#include "vulkan/planning/Segments.h"

namespace pumice::vulkan {
namespace {

class Runs : public testing::Test {
protected:
  std::shared_ptr<Tensor> upload(const Floats &values) {
    auto tensor = device->createTensor(viewOf(values).type);
    tensor->write(viewOf(values));
    return tensor;
  }

  static std::vector<Output> into(Floats &values) {
    return {std::as_writable_bytes(std::span(values))};
  }

  Driver driver;
  std::shared_ptr<Device> device = driver.open();
  std::unique_ptr<Model> model = device->load(makeChain(3).build());
  Floats x = countFrom(0, 4);
};

TEST_F(Runs, TakeAndGiveTensorsOfAnyScope) {
  for (Scope from : schema::EnumValuesScope())
    for (Scope to : schema::EnumValuesScope()) {
      auto input = upload(x)->to(from), output = device->createTensor(input->getType(), to);
      model->run({{"x", input}}, std::vector<Output>{output});
      EXPECT_EQ(valuesOf(*output), countFrom(3, 4));
      EXPECT_EQ(valuesOf(model->run({{"x", output}})[0]), countFrom(6, 4));
    }
  EXPECT_EQ(model->benchmark({{"x", upload(x)}}, kThreeSamples).samples.size(), 3U);
}

TEST_F(Runs, RefuseTensorsOfAnotherDeviceOrType) {
  auto foreign = driver.open()->createTensor(viewOf(x).type);
  EXPECT_THAT(([&] { model->run({{"x", foreign}}); }), fails(BadInput, "'x'", "another device"));
  auto runningInto = [&](const std::shared_ptr<Tensor> &y) {
    return [=, this] { model->run({{"x", viewOf(x)}}, std::vector<Output>{y}); };
  };
  EXPECT_THAT(runningInto(foreign), fails(BadInput, "'y'", "another device"));
  EXPECT_THAT(runningInto(upload({1})), fails(BadInput, "'y'", "float32[1]"));
}

TEST_F(Runs, InASteadyStateOnlySubmit) {
  auto tensor = upload(x);
  auto runBothWays = [&] {
    runOn(*model, x);
    model->run({{"x", tensor}}, std::vector<Output>{tensor});
  };
  runBothWays();
  for (bool isSteady : {false, true}) {
    for (const char *function :
         {"vkAllocateMemory", "vkCreateBuffer", "vkCreateFence", "vkAllocateDescriptorSets",
          "vkUpdateDescriptorSets", "vkAllocateCommandBuffers", "vkBeginCommandBuffer"})
      EXPECT_EQ(driver.count(function) == 0, isSteady) << function;
    driver.reset();
    for (int run = 0; run < 10; ++run)
      runBothWays();
    EXPECT_EQ(driver.count("vkQueueSubmit"), 20U);
  }
  EXPECT_EQ(valuesOf(*tensor), countFrom(3 * 21, 4));
}

TEST_F(Runs, BlockAtOnceOnADeviceThatDoesNotPoll) {
  driver.getSetup().pollingTime = {};
  model = model->clone();
  driver.reset();
  EXPECT_EQ(runOn(*model, x), countFrom(3, 4));
  EXPECT_EQ(driver.count("vkGetFenceStatus"), 0U);
  EXPECT_EQ(driver.count("vkWaitForFences"), 1U);
}

TEST_F(Runs, RecordInPoolsThatTakeFreedBuffersBack) {
  driver.reset();
  driver.wrap<PFN_vkCreateCommandPool>(
      "vkCreateCommandPool",
      [](auto real, VkDevice device, const VkCommandPoolCreateInfo *info, auto... rest) {
        EXPECT_TRUE(info->flags & VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT);
        return real(device, info, rest...);
      });
  driver.open()->load(makeChain(1).build());
  EXPECT_EQ(driver.count("vkCreateCommandPool"), 2U);
}

TEST_F(Runs, AModelAndItsCloneKeepTwoFramesInFlight) {
  auto clone = model->clone();
  Floats first(4), second(4);
  driver.reset();
  driver.fail("vkGetFenceStatus", VK_NOT_READY);
  auto early = model->submit({{"x", viewOf(x)}}, into(first));
  auto late = clone->submit({{"x", viewOf(countFrom(10, 4))}}, into(second));
  EXPECT_EQ(driver.count("vkQueueSubmit"), 2U);
  EXPECT_EQ(driver.count("vkWaitForFences"), 0U);

  driver.reset();
  late->wait();
  driver.reset();
  early->wait();
  EXPECT_EQ(driver.count("vkGetFenceStatus"), 1U);
  EXPECT_EQ(first, countFrom(3, 4));
  EXPECT_EQ(second, countFrom(13, 4));
}

TEST_F(Runs, TheNextCallDeliversASubmissionUnlessItWasDropped) {
  Floats dropped(4), kept(4);
  model->submit({{"x", viewOf(x)}}, into(dropped));
  auto submission = model->submit({{"x", viewOf(x)}}, into(kept));
  EXPECT_EQ(runOn(*model, countFrom(10, 4)), countFrom(13, 4));
  submission->wait();
  EXPECT_EQ(kept, countFrom(3, 4));
  EXPECT_THAT(dropped, Each(0));
}

TEST_F(Runs, AModelAndItsInputCanBeDroppedInFlight) {
  auto output = upload(x);
  model->submit({{"x", upload(x)->to(Scope::Texture)}}, std::vector<Output>{output});
  model.reset();
  EXPECT_EQ(valuesOf(*output), countFrom(3, 4));
}

TEST_F(Runs, ACloneSharesTheWeightsAndOutlivesTheOriginal) {
  constexpr Extent kExtent{32, 32};
  ModuleBuilder builder(kExtent);
  uint32_t sum = builder.addInput("x");
  for (int weight = 0; weight < 20; ++weight)
    sum = builder.addSum(
        {sum, builder.setWeight(builder.addBuffer(), Floats(kExtent.countFloats(), 1))},
        builder.addBuffer());
  builder.addSum({sum}, builder.addOutput("y"));
  model = device->load(builder.build());

  uint64_t before = device->countAllocatedBytes();
  auto clone = model->clone();
  EXPECT_EQ(device->countAllocatedBytes() - before, clone->getFootprint().arenaBytes);
  EXPECT_EQ(clone->getFootprint().weightBytes, 20 * kExtent.countFloats() * sizeof(float));
  model.reset();
  EXPECT_THAT(runOn(*clone, Floats(kExtent.countFloats())), Each(41));
}

TEST_F(Runs, AThousandModelsLeaveNothingBehind) {
  ModuleBuilder builder = makeChain(3);
  builder.setWeight(builder.addImage(), x);
  auto module = builder.build();
  device->load(module);
  uint64_t before = device->countAllocatedBytes();
  for (int round = 0; round < 1000; ++round)
    device->load(module);
  EXPECT_EQ(device->countAllocatedBytes(), before);
}

TEST(Segments, StayWithinTheBudgetOrAreOneStep) {
  // Each step touches two tensors of 16 bytes.
  ModuleBuilder builder = makeChain(3);
  EXPECT_THAT(findSegments(builder.getPlan(), {0, 3}, 96), ElementsAre(Range{0, 3}));
  EXPECT_THAT(findSegments(builder.getPlan(), {0, 3}, 95), ElementsAre(Range{0, 2}, Range{2, 3}));
  EXPECT_THAT(findSegments(builder.getPlan(), {0, 3}, 1),
              ElementsAre(Range{0, 1}, Range{1, 2}, Range{2, 3}));
}

TEST_F(Runs, ALongPlanIsSeveralSubmissions) {
  driver.getSetup().submissionBytes = 64;
  model = device->load(makeChain(5).build());
  auto tensor = upload(x);
  auto countSubmissions = [&] { return driver.count("vkQueueSubmit"); };
  driver.reset();
  EXPECT_EQ(runOn(*model, x), countFrom(5, 4));
  EXPECT_EQ(countSubmissions(), 3U);
  EXPECT_EQ(valuesOf(model->run({{"x", tensor}})[0]), countFrom(5, 4));
  EXPECT_EQ(countSubmissions(), 6U);

  // An upload, a warm-up and three samples each. A profile's sample is two runs.
  EXPECT_GT(model->benchmark({}, kThreeSamples).deviceMs, 0);
  EXPECT_EQ(model->profile({}, kThreeSamples).rows.size(), 5U);
  EXPECT_EQ(countSubmissions(), 6U + (1 + 4 * 3) + (1 + 2 * 4 * 3));
}

TEST_F(Runs, ABufferLargerThanABindingIsBoundInParts) {
  // Two parts of 256 bytes, and one of 128.
  ModuleBuilder builder({.width = 40});
  x = countFrom(0, 160);
  uint32_t input = builder.addInput("x"), weight = builder.setWeight(builder.addBuffer(), x);
  uint32_t between = builder.addBuffer(), y = builder.addOutput("y");
  for (const auto &[operands, result] :
       {std::pair{std::vector{input, weight}, between}, {{between, input}, y}}) {
    for (uint64_t offset : {0, 256, 512}) {
      builder.addSum(operands, result);
      schema::DispatchT &dispatch = *builder.getPlan().steps.back()->action.AsDispatch();
      dispatch.groupsX = offset == 512 ? 8 : 16;
      dispatch.offsets.assign(3, offset);
    }
  }
  builder.getPlan().needs->limits = std::make_unique<schema::LimitsT>();
  builder.getPlan().needs->limits->storageBufferBytes = 256;
  driver.getSetup().target.limits->storageBufferBytes = 256;

  std::multiset<uint64_t> ranges;
  driver.wrap<PFN_vkUpdateDescriptorSets>("vkUpdateDescriptorSets",
                                          [&](auto real, VkDevice device, uint32_t count,
                                              const VkWriteDescriptorSet *write, auto... rest) {
                                            ranges.insert(write->pBufferInfo->range);
                                            real(device, count, write, rest...);
                                          });
  Floats expected(x.size());
  std::ranges::transform(x, expected.begin(), [](float value) { return 3 * value + 2; });
  EXPECT_EQ(runOn(*driver.open()->load(builder.build()), x), expected);
  EXPECT_EQ(std::pair(ranges.count(256), ranges.count(128)), std::pair(12UL, 6UL));
}

TEST_F(Runs, KernelsReadSizesAtTheDevicesAlignment) {
  ModuleBuilder builder({.width = 5});
  uint32_t y = builder.addOutput("y"), described = builder.addImage();
  builder.getEntry().outputs[0]->type = DataType::U32;
  builder.getPlan().tensors[described]->shape = {2, 3, 5, 7, 4};
  builder.addDispatch(makeSizesKernel(), {y, y}, {.width = 5});
  builder.addDispatch(makeSizesKernel(), {described, y}, {.width = 5});

  for (uint64_t alignment : {driver.getSetup().uniformAlignment, uint64_t{256}}) {
    driver.getSetup().uniformAlignment = alignment;
    VkDescriptorBufferInfo bound{};
    driver.wrap<PFN_vkUpdateDescriptorSets>(
        "vkUpdateDescriptorSets", [&](auto real, VkDevice device, uint32_t count,
                                      const VkWriteDescriptorSet *write, auto... rest) {
          if (write->descriptorType == VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER)
            bound = *write->pBufferInfo;
          real(device, count, write, rest...);
        });
    EXPECT_THAT(valuesOf<uint32_t>(device->load(builder.build())->run({})[0]),
                ElementsAre(2, 3, 5, 7, 4, 0, 0, 0, 420, 140, 28, 4, 1, 0, 0, 0, 840, 5, testing::_,
                            testing::_));
    EXPECT_EQ(bound.offset, alignUp(80, alignment));
    EXPECT_EQ(bound.range, 80U);
  }
}

} // namespace
} // namespace pumice::vulkan
