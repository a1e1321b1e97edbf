#include "vulkan/timing/SectionTimer.h"

#include "support/Driver.h"
#include "vulkan/device/CallGuard.h"
#include "vulkan/memory/Barriers.h"
#include "vulkan/memory/Buffer.h"

namespace pumice::vulkan {
namespace {

using namespace std::chrono_literals;

TEST(TimestampFormat, KeepsTheFractionOfThePeriod) {
  EXPECT_DOUBLE_EQ((TimestampFormat{48, 52.083}).getTimeBetween(500, 1500) / 1ns, 52083);
}

TEST(TimestampFormat, WrapsAroundAtItsValidBits) {
  EXPECT_DOUBLE_EQ((TimestampFormat{48, 1}).getTimeBetween((1ULL << 48) - 3, 4) / 1ns, 7);
  EXPECT_DOUBLE_EQ((TimestampFormat{64, 1}).getTimeBetween(UINT64_MAX, 1ULL << 50) / 1ns,
                   0x1p50 + 1);
}

TEST(TimestampFormat, LeavesItToTheHostWithoutBitsOrAPeriod) {
  EXPECT_EQ((TimestampFormat{48, 0.5}).getClock(), Clock::Device);
  EXPECT_EQ((TimestampFormat{0, 1}).getClock(), Clock::Host);
  EXPECT_EQ((TimestampFormat{64, 0}).getClock(), Clock::Host);
}

TEST(SectionTimer, RunsAndTimesEverySectionWithEitherClock) {
  std::shared_ptr<Adapter> adapter = shareBestAdapter();
  Context context(*adapter, adapter->acquireQueue());
  for (TimestampFormat format : {adapter->getSetup().timestamps, TimestampFormat{64, 0}}) {
    std::array<uint32_t, 3> words = {};
    Buffer buffer(*adapter, sizeof(words), Memory::Use::ReadBack);
    SectionTimer timer(context, format, {1, 2}, [&](const Commands &commands, size_t section) {
      commands.fillBuffer(buffer.getHandle(), 4 * section, 4, 10 + section);
      recordBarrier(commands, kCopies, kCopies | kHost);
    });
    for (int replay = 0; replay < 2; ++replay) {
      buffer.getMemory().write(0, std::as_bytes(std::span<const uint32_t>({0, 0, 0})));
      SectionTimer::Reading reading = guard([&] { return timer.replay(); });
      buffer.getMemory().read(0, std::as_writable_bytes(std::span(words)));
      EXPECT_THAT(words, ElementsAre(10, 11, 12));

      ASSERT_EQ(reading.sections.size(), 3U);
      Duration total =
          std::accumulate(reading.sections.begin(), reading.sections.end(), Duration());
      EXPECT_GT(total, 0s);
      EXPECT_LE(total, reading.host);
    }
  }
}

TEST(Timer, LiesWithinTheHostsTimeAndAroundAnInnerTimer) {
  std::shared_ptr<Device> device = openDevice("vulkan");
  auto model = device->load(makeChain(3).build());
  Stopwatch host;
  auto outer = device->startTimer(), inner = device->startTimer();
  runOn(*model, Floats(4));
  EXPECT_THAT([&] { inner->getElapsed(); }, fails(BadInput, "still running"));
  inner->stop();
  runOn(*model, Floats(4));
  outer->stop();
  inner->stop();

  EXPECT_EQ(outer->getClock(), Clock::Device);
  EXPECT_GT(inner->getElapsed(), 0s);
  Duration elapsed = outer->getElapsed();
  EXPECT_GT(elapsed, inner->getElapsed());
  EXPECT_LE(elapsed, host.getElapsed());
}

TEST(Timer, HonoursValidBitsAndAFractionalPeriod) {
  Driver driver;
  driver.getSetup().timestamps = {48, 52.083};
  driver.wrap<PFN_vkGetQueryPoolResults>(
      "vkGetQueryPoolResults",
      [](auto, VkDevice, VkQueryPool, uint32_t, uint32_t, size_t bytes, void *ticks, auto...) {
        std::memcpy(ticks, std::array{(1ULL << 48) - 400, 600ULL}.data(), bytes);
        return VK_SUCCESS;
      });
  auto timer = driver.open()->startTimer();
  timer->stop();
  EXPECT_DOUBLE_EQ(timer->getElapsed() / 1ns, 52083);
}

TEST(Timer, UsesTheHostsClockWithoutAPeriodAndSaysSo) {
  Driver driver;
  driver.getSetup().timestamps = {48, 0};
  std::string log;
  auto device = driver.open({.log = [&](const std::string &message) { log += message; }});
  auto timer = device->startTimer();
  runOn(*device->load(makeChain(3).build()), Floats(4));
  timer->stop();
  EXPECT_GT(timer->getElapsed(), 0s);
  EXPECT_EQ(timer->getClock(), Clock::Host);
  EXPECT_THAT(log, HasSubstr("host's clock"));
  EXPECT_EQ(driver.count("vkCreateQueryPool"), 0U);
}

TEST(Timer, NeverWaitsAndReusesItsQueries) {
  Driver driver;
  auto device = driver.open();
  for (int round = 0; round < 2; ++round) {
    driver.reset();
    driver.fail("vkGetFenceStatus", VK_NOT_READY);
    std::vector<std::unique_ptr<Timer>> timers(100);
    for (auto &timer : timers)
      (timer = device->startTimer())->stop();
    EXPECT_EQ(driver.count("vkWaitForFences"), 0U);
    EXPECT_EQ(driver.count("vkCreateQueryPool"), round == 0 ? 100U : 0U);
    driver.reset();
    timers.back()->getElapsed();
    device->createTensor({});
  }
}

} // namespace
} // namespace pumice::vulkan
