// Polling and cancelling submissions, the order around paced runs, and arenas that come and go.

#include "support/Driver.h"

#include <thread>

namespace pumice::vulkan {
namespace {

using namespace std::chrono_literals;

std::vector<Output> into(Floats &values) { return {std::as_writable_bytes(std::span(values))}; }

/// Every step is a segment, and the GPU seems to finish none while `isStalled` is set.
class PacedRuns : public testing::Test {
protected:
  PacedRuns() {
    driver.getSetup().submissionBytes = 1;
    driver.wrap<PFN_vkWaitForFences>("vkWaitForFences", [this](auto real, auto... arguments) {
      if (!isStalled)
        return real(arguments...);
      std::this_thread::sleep_for(1ms);
      return VK_TIMEOUT;
    });
    driver.wrap<PFN_vkGetFenceStatus>("vkGetFenceStatus", [this](auto real, auto... arguments) {
      return isStalled ? VK_NOT_READY : real(arguments...);
    });
  }

  /// Returns once the run's first segment is in the queue.
  std::unique_ptr<Submission> stall(Model &model, const std::vector<Output> &outputs) {
    isStalled = true;
    before = driver.count("vkQueueSubmit");
    auto submission = model.submit({{"x", viewOf(x)}}, outputs);
    while (countSubmissions() == 0)
      std::this_thread::yield();
    return submission;
  }

  size_t countSubmissions() const { return driver.count("vkQueueSubmit") - before; }

  /// It would take hours.
  static ModuleBuilder makeEndlessLoop() {
    ModuleBuilder builder;
    uint32_t input = builder.addInput("x"), output = builder.addOutput("y");
    builder.addCountedLoop(builder.addConstant(INT32_MAX),
                           [&](uint32_t) { builder.addSum({input}, output); });
    return builder;
  }

  std::atomic<bool> isStalled = false;
  size_t before = 0;
  Driver driver;
  std::shared_ptr<Device> device = driver.open();
  Floats x = countFrom(0, 4), y = Floats(4);
};

TEST_F(PacedRuns, ArePolledAndThenDelivered) {
  auto model = device->load(makeChain(5).build());
  auto submission = stall(*model, into(y));
  EXPECT_FALSE(submission->waitFor({}));
  EXPECT_FALSE(submission->waitFor(20ms));
  EXPECT_THAT([&] { submission->waitFor(-1s); }, fails(BadInput, "-1 s"));
  isStalled = false;
  EXPECT_TRUE(submission->waitFor(1h));
  submission->cancel();
  submission->wait();
  EXPECT_EQ(y, countFrom(5, 4));
  EXPECT_EQ(countSubmissions(), 5U);
}

TEST_F(PacedRuns, AreCancelledWithinOneSegment) {
  auto model = device->load(makeChain(5).build());
  auto submission = stall(*model, into(y));
  submission->cancel();
  isStalled = false;
  EXPECT_THAT([&] { submission->wait(); }, fails(Cancelled));
  EXPECT_EQ(countSubmissions(), 1U);
  EXPECT_THAT(y, Each(0));
  EXPECT_EQ(runOn(*model, x), countFrom(5, 4));
}

TEST_F(PacedRuns, DoNotTakeALargeSegmentForShortBecauseAReadBackWas) {
  ModuleBuilder builder;
  uint32_t input = builder.addInput("x"), output = builder.addOutput("y");
  builder.getPlan().tensors[input]->type = DataType::I32;
  builder.addStep(schema::ReadSizeT{.tensor = input, .variable = builder.addVariable(0, 1).index});
  builder.addSum({builder.addSum({}, builder.addBuffer())}, output);
  auto model = device->load(builder.build());

  std::atomic<int> submissions = 0;
  driver.wrap<PFN_vkQueueSubmit>("vkQueueSubmit", [&](auto real, auto... arguments) {
    isStalled = submissions == 1;
    ++submissions;
    return real(arguments...);
  });
  auto submission = model->submit({{"x", viewOf(x)}}, into(y));
  while (submissions < 2)
    std::this_thread::yield();
  submission->waitFor(20ms);
  submission->cancel();
  isStalled = false;
  EXPECT_THAT([&] { submission->wait(); }, fails(Cancelled));
  EXPECT_EQ(submissions, 2);
}

TEST_F(PacedRuns, LeaveTheStateAsItWasIfCancelledEvenOnceDropped) {
  auto model = device->load(makeRunningSum().build());
  Floats first = runOn(*model->clone(), x);
  stall(*model, into(y))->cancel();
  isStalled = false;
  EXPECT_EQ(runOn(*model, x), first);
}

TEST_F(PacedRuns, AreCancelledWhileAnotherThreadWaits) {
  auto model = device->load(makeEndlessLoop().build());
  auto submission = model->submit({{"x", viewOf(x)}}, into(y));
  std::thread waiter([&] { EXPECT_THAT([&] { submission->wait(); }, fails(Cancelled)); });
  EXPECT_FALSE(submission->waitFor(20ms));
  submission->cancel();
  waiter.join();
}

TEST_F(PacedRuns, EndWithTheirModelIfNothingCouldShowTheResults) {
  auto model = device->load(makeEndlessLoop().build());
  model->submit({{"x", viewOf(x)}}, into(y));
  model.reset();
  EXPECT_EQ(runOn(*device->load(makeChain(1).build()), x), countFrom(1, 4));
}

TEST_F(PacedRuns, ComeBeforeLaterWorkOnTheirTensors) {
  auto model = device->load(makeChain(5).build()), next = device->load(makeChain(1).build());
  auto between = device->createTensor(viewOf(x).type), copy = device->createTensor(viewOf(x).type);
  auto first = stall(*model, {between});
  auto second = next->submit({{"x", between}}, into(y));
  EXPECT_EQ(countSubmissions(), 1U);
  // A copy does not wait for the GPU, so the runs are hurried.
  copy->copyFrom(*between);
  EXPECT_EQ(countSubmissions(), 5U + 1 + 1);
  isStalled = false;
  second->wait();
  EXPECT_EQ(y, countFrom(6, 4));
  EXPECT_EQ(valuesOf(*copy), countFrom(5, 4));
}

TEST_F(PacedRuns, ReportAFailureAfterAReadBackWhenWaitedFor) {
  ModuleBuilder builder = makeChain(1);
  uint32_t flag = builder.getEntry().inputs[0]->tensor;
  builder.getPlan().tensors[flag]->type = DataType::I32;
  ModuleBuilder::Variable read = builder.addVariable(0, 1);
  builder.addStep(schema::ReadSizeT{.tensor = flag, .variable = read.index});
  builder.addStep(schema::CheckT{.condition = read.value, .message = "the flag is 0"});
  auto model = device->load(builder.build());
  auto submission = stall(*model, into(y));
  EXPECT_FALSE(submission->waitFor({}));
  isStalled = false;
  EXPECT_THAT([&] { submission->wait(); }, fails(BadInput, "the flag is 0"));
  model->submit({{"x", viewOf(x)}}, into(y));
  EXPECT_THAT([&] { model->reset(); }, fails(BadInput, "was dropped", "the flag is 0"));
}

class Arenas : public testing::Test {
protected:
  static constexpr uint64_t kRowBytes = 64 * 16;

  /// Its two ports and two intermediate tensors each have this many rows.
  std::unique_ptr<Model> load(uint32_t rows, const Model *sharer = nullptr) {
    return device->load(makeChain(4, {64, rows}).build(), {.arenaModel = sharer});
  }

  static void expectToRun(Model &model) {
    size_t count = model.getEntry(0).inputs[0]->shape[0];
    EXPECT_EQ(runOn(model, countFrom(0, count)), countFrom(4, count));
  }

  Driver driver;
  std::shared_ptr<Device> device = driver.open();
};

TEST_F(Arenas, OfThreeModelsTakeTheMemoryOfTheLargest) {
  for (std::array rows : {std::array{4U, 8U, 16U}, {16U, 4U, 8U}}) {
    auto first = load(rows[0]), second = load(rows[1], first.get());
    auto third = load(rows[2], second.get());
    for (Model *model : {first.get(), second.get(), third.get(), first.get()})
      expectToRun(*model);
    EXPECT_EQ(device->countAllocatedBytes(), (2 * 16 + 2 * (4 + 8 + 16)) * kRowBytes);
  }
  EXPECT_EQ(device->countAllocatedBytes(), 0U);
}

TEST_F(Arenas, AreSplitAtTheDevicesLargestAllocation) {
  driver.getSetup().maxAllocationBytes = 24 * kRowBytes;
  std::vector<uint64_t> sizes;
  driver.wrap<PFN_vkAllocateMemory>(
      "vkAllocateMemory",
      [&](auto real, auto handle, const VkMemoryAllocateInfo *info, auto... rest) {
        sizes.push_back(info->allocationSize);
        return real(handle, info, rest...);
      });
  // The two intermediate tensors of the last two models do not fit one allocation.
  auto first = load(4), second = load(16, first.get()), third = load(20, first.get());
  for (Model *model : {first.get(), second.get(), third.get(), first.get()})
    expectToRun(*model);
  EXPECT_EQ(std::ranges::count(sizes, 20 * kRowBytes), 2);
  EXPECT_EQ(device->countAllocatedBytes(), (2 * 20 + 2 * (4 + 16 + 20)) * kRowBytes);
}

TEST_F(Arenas, GrowUnderARunThatHasNotBeenRead) {
  auto small = load(4);
  Floats x = countFrom(0, 4 * 256), y(x.size());
  auto submission = small->submit({{"x", viewOf(x)}}, into(y));
  auto large = load(16, small.get());
  expectToRun(*large);
  submission->wait();
  EXPECT_EQ(y, countFrom(4, x.size()));
  EXPECT_EQ(device->countAllocatedBytes(), 4 * 16 * kRowBytes);
}

TEST_F(Arenas, AreTakenInTurnByThreads) {
  driver.getSetup().submissionBytes = 1;
  auto first = load(1);
  std::vector<std::thread> threads;
  for (uint32_t rows : {2, 3, 4})
    threads.emplace_back([&, rows] {
      auto model = load(rows, first.get());
      Floats x = countFrom(0, rows * 256), y(x.size());
      for (int round = 0; round < 5; ++round) {
        model->submit({{"x", viewOf(x)}}, into(y))->wait();
        EXPECT_EQ(y, countFrom(4, x.size()));
        model->releaseArena();
        expectToRun(*model);
      }
    });
  for (int round = 0; round < 10; ++round)
    expectToRun(*first);
  for (std::thread &thread : threads)
    thread.join();
}

TEST_F(Arenas, AreSharedOnlyWithinADevice) {
  auto other = driver.open()->load(makeChain(1).build());
  EXPECT_THAT([&] { load(1, other.get()); }, fails(BadInput, "another device"));
}

TEST_F(Arenas, AreGivenBackUntilTheNextRunWhileTheStateStays) {
  auto model = device->load(makeRunningSum().build());
  Floats ones(4, 1);
  EXPECT_THAT(runOn(*model, ones), Each(3));
  uint64_t arena = model->getMemory().arenaBytes, before = device->countAllocatedBytes();
  model->releaseArena();
  EXPECT_EQ(model->getMemory().arenaBytes, 0U);
  EXPECT_EQ(device->countAllocatedBytes(), before - arena);

  driver.fail("vkAllocateCommandBuffers", VK_ERROR_OUT_OF_DEVICE_MEMORY);
  EXPECT_THAT([&] { runOn(*model, ones); }, fails(OutOfMemory));
  driver.reset();
  EXPECT_THAT(runOn(*model, ones), Each(5));
  EXPECT_EQ(model->getMemory().arenaBytes, arena);
}

TEST(Loads, KeepNoWeightsOnTheHost) {
  ModuleBuilder builder;
  builder.addSum({builder.setWeight(builder.addBuffer(), countFrom(0, 4))}, builder.addOutput("y"));
  auto file = std::make_shared<std::vector<std::byte>>(builder.serialize());
  auto model = openDevice("vulkan")->load(Module::adopt(file, *file));
  EXPECT_EQ(file.use_count(), 1);
  file.reset();
  EXPECT_EQ(valuesOf(model->clone()->run({})[0]), countFrom(1, 4));
}

TEST(Priorities, ALowOneGetsAVkDeviceOfItsOwn) {
  Driver driver;
  auto ordinary = driver.open();
  // The driver here has no priorities, so the request is taken out again.
  driver.getSetup().extensions.push_back(kOlderGlobalPriority);
  driver.wrap<PFN_vkCreateDevice>(
      "vkCreateDevice", [](auto real, auto gpu, const VkDeviceCreateInfo *given, auto... rest) {
        VkDeviceQueueCreateInfo queue = *given->pQueueCreateInfos;
        EXPECT_EQ(queue.pQueuePriorities[0], 0);
        const auto *global =
            static_cast<const VkDeviceQueueGlobalPriorityCreateInfoKHR *>(queue.pNext);
        EXPECT_TRUE(global && global->globalPriority == VK_QUEUE_GLOBAL_PRIORITY_LOW_KHR);
        queue.pNext = nullptr;
        VkDeviceCreateInfo info = *given;
        info.pQueueCreateInfos = &queue;
        --info.enabledExtensionCount;
        return real(gpu, &info, rest...);
      });
  auto low = driver.open({.isLowPriority = true});
  EXPECT_EQ(driver.count("vkCreateDevice"), 2U);
  EXPECT_EQ(runOn(*low->load(makeChain(1).build()), Floats(4)), Floats(4, 1));
}

} // namespace
} // namespace pumice::vulkan
