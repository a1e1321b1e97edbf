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
