#include "vulkan/device/CallGuard.h"

#include "core/api/Device.h"
#include "support/Driver.h"
#include "support/Leaks.h"
#include "vulkan/device/Adapter.h"
#include "vulkan/memory/Memory.h"

#include <thread>

namespace pumice::vulkan {
namespace {

auto failingWith(VkResult result) {
  return [result] { guard([&] { check(result, "vkSomething"); }); };
}

TEST(CallGuard, VulkanErrorsGetTheirKind) {
  EXPECT_THAT(failingWith(VK_ERROR_OUT_OF_DEVICE_MEMORY), fails(OutOfMemory, "vkSomething"));
  EXPECT_THAT(failingWith(VK_ERROR_OUT_OF_HOST_MEMORY), fails(OutOfMemory));
  EXPECT_THAT(failingWith(VK_ERROR_DEVICE_LOST), fails(DeviceLost, "open it again"));
  EXPECT_THAT(failingWith(VK_ERROR_FEATURE_NOT_PRESENT), fails(Unsupported));
  EXPECT_THAT(failingWith(VK_ERROR_UNKNOWN), fails(Internal, "ErrorUnknown"));
}

TEST(CallGuard, TooLargeAnAllocationIsOutOfMemory) {
  std::shared_ptr<Adapter> adapter = shareBestAdapter();
  auto allocate = [&] {
    Memory memory(adapter->getAllocator(), {1ULL << 50, 256, UINT32_MAX}, Memory::Use::Device);
  };
  EXPECT_THAT([&] { guard(allocate); }, fails(OutOfMemory, "1125899906842624 bytes"));
}

TEST(CallGuardDeathTest, AValidationMessageDuringTeardownEndsTheProcess) {
  auto leakAFence = [] { shareBestAdapter()->getDevice().createFence({}).release(); };
  EXPECT_DEATH(leakAFence(), "during teardown.*VkFence");
}

/// Constructed before the driver is loaded, and so destroyed after the driver's static objects.
std::shared_ptr<Device> earlyDevice;
std::unique_ptr<Model> earlyModel;
std::shared_ptr<Tensor> earlyTensor;
std::unique_ptr<Timer> earlyTimer;

[[noreturn]] void exitWithLiveObjects() {
  earlyDevice = openDevice("vulkan");
  earlyModel = earlyDevice->load(makeChain(2).build());
  static std::unique_ptr<Model> lateModel = earlyDevice->load(makeChain(3).build());
  for (Model *model : {earlyModel.get(), lateModel.get()})
    model->profile({}, kThreeSamples);
  earlyTimer = earlyDevice->startTimer();
  earlyTensor = earlyDevice->createTensor({DataType::F32, {4}})->to(Scope::Texture);
  valuesOf(*earlyTensor);
  checkForLeaks();
  std::exit(0);
}

TEST(CallGuardDeathTest, TheProcessCanExitWithLiveDevicesAndModels) {
  EXPECT_EXIT(exitWithLiveObjects(), testing::ExitedWithCode(0), "^$");
  EXPECT_EXIT(std::thread(exitWithLiveObjects).join(), testing::ExitedWithCode(0), "^$");
}

} // namespace
} // namespace pumice::vulkan
