// Failures of the driver, injected where the back end calls it.

#include "support/Driver.h"

namespace pumice::vulkan {
namespace {

/// Loads a module and runs it from a texture, which makes every kind of call.
Floats work(Device &device) {
  ModuleBuilder builder = makeChain(2);
  builder.setWeight(builder.addImage(), Floats(4));
  Floats x(4);
  auto tensor = device.createTensor(viewOf(x).type, Scope::Texture);
  tensor->write(viewOf(x));
  return valuesOf(device.load(builder.build())->run({{"x", tensor}})[0]);
}

TEST(Faults, RunningOutOfMemoryInAnyCallIsAnErrorThatPasses) {
  Driver driver;
  driver.getSetup().submissionBytes = 1;
  for (const char *function : {"vkCreateBuffer", "vkAllocateDescriptorSets",
                               "vkAllocateCommandBuffers", "vkQueueSubmit"}) {
    driver.reset();
    work(*driver.open());
    for (size_t successes = driver.count(function); successes-- > 0;) {
      auto device = driver.open();
      driver.fail(function, VK_ERROR_OUT_OF_DEVICE_MEMORY, successes);
      EXPECT_THAT([&] { work(*device); }, fails(OutOfMemory)) << function << " " << successes;
      driver.reset();
      EXPECT_THAT(work(*device), Each(2));
    }
  }
}

TEST(Faults, AFullHeapIsAnErrorThatPasses) {
  Driver driver;
  auto device = driver.open();
  driver.fail("vkAllocateMemory", VK_ERROR_OUT_OF_DEVICE_MEMORY);
  EXPECT_THAT([&] { work(*device); }, fails(OutOfMemory, "allocating"));
  driver.reset();
  EXPECT_THAT(work(*device), Each(2));
}

TEST(Faults, AFailedPipelineNamesItsKernel) {
  Driver driver;
  auto device = driver.open();
  driver.fail("vkCreateComputePipelines", VK_ERROR_UNKNOWN, /*successes=*/1);
  EXPECT_THAT([&] { work(*device); }, fails(Internal, "compiling kernel 'sum1'"));
  driver.reset();
  EXPECT_THAT(work(*device), Each(2));
}

/// Its plan "first" gives x + 1, and its plan "second" x + 2.
std::shared_ptr<Module> buildTwoPlans() {
  ModuleBuilder builder = makeChain(1);
  builder.getPlan().needs->name = "first";
  Plans &plans = builder.getHeader().plans;
  plans.emplace_back(new schema::PlanT(makeChain(2).getPlan()))->needs->name = "second";
  return builder.build();
}

TEST(Faults, ARefusedKernelLeadsToTheNextPlan) {
  Driver driver;
  std::string log;
  auto device = driver.open({.log = [&](const std::string &line) { log += line; }});
  for (VkResult refusal : {VK_ERROR_UNKNOWN, VK_ERROR_OUT_OF_HOST_MEMORY, VK_INCOMPLETE}) {
    std::atomic<bool> hasRefused = false;
    driver.wrap<PFN_vkCreateComputePipelines>(
        "vkCreateComputePipelines", [&](auto real, auto... arguments) {
          return hasRefused.exchange(true) ? real(arguments...) : refusal;
        });
    auto model = device->load(buildTwoPlans());
    EXPECT_THAT(runOn(*model, Floats(4)), Each(2));
    EXPECT_THAT(model->getWarning(),
                testing::AllOf(HasSubstr("refused the plan for 'first'"), HasSubstr("kernel 'sum"),
                               HasSubstr("the plan for 'second' is used")));
    EXPECT_EQ(std::exchange(log, {}), model->getWarning());
  }
  driver.reset();
  auto model = device->load(buildTwoPlans());
  EXPECT_THAT(runOn(*model, Floats(4)), Each(1));
  EXPECT_THAT(model->getWarning() + log, IsEmpty());
}

TEST(Faults, NoPlanIsLeftWhenAllAreRefusedOrTheDeviceIsLost) {
  Driver driver;
  auto loading = [&] { driver.open()->load(buildTwoPlans()); };
  driver.fail("vkCreateComputePipelines", VK_ERROR_UNKNOWN);
  EXPECT_THAT(loading, fails(Internal, "compiling kernel 'sum"));
  driver.reset();
  driver.fail("vkCreateComputePipelines", VK_ERROR_DEVICE_LOST);
  EXPECT_THAT(loading, fails(DeviceLost));
  EXPECT_EQ(driver.count("vkCreateComputePipelines"), 1U);
}

TEST(Faults, ALostDeviceOpensAgainWhileItsObjectsLive) {
  Driver driver;
  for (const char *function : {"vkQueueSubmit", "vkGetFenceStatus"}) {
    auto lost = driver.open();
    auto model = lost->load(makeChain(2).build());
    driver.fail(function, VK_ERROR_DEVICE_LOST);
    EXPECT_THAT([&] { runOn(*model, Floats(4)); }, fails(DeviceLost, "open it again"));
    driver.reset();
    EXPECT_THAT([&] { runOn(*model, Floats(4)); }, fails(DeviceLost));
    EXPECT_THAT([&] { work(*lost); }, fails(DeviceLost));
    EXPECT_THAT(work(*driver.open()), Each(2));
  }
}

TEST(Faults, ASubmissionKeepsItsFailure) {
  Driver driver;
  auto model = driver.open()->load(makeChain(2).build());
  Floats y(4);
  auto submission =
      model->submit({{"x", viewOf(y)}}, std::vector<Output>{std::as_writable_bytes(std::span(y))});
  driver.fail("vkGetFenceStatus", VK_ERROR_DEVICE_LOST);
  for (int wait = 0; wait < 2; ++wait)
    EXPECT_THAT([&] { submission->wait(); }, fails(DeviceLost, "getStatus"));
}

} // namespace
} // namespace pumice::vulkan
