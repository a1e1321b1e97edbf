#include "vulkan/Timer.h"

#include "support/Testing.h"
#include "vulkan/Barriers.h"
#include "vulkan/Boundary.h"
#include "vulkan/Buffer.h"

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

TEST(Timer, RunsAndTimesEverySectionWithEitherClock) {
  std::shared_ptr<Adapter> adapter = Adapter::share(0);
  Context context(*adapter);
  for (TimestampFormat format : {adapter->getSetup().timestamps, TimestampFormat{64, 0}}) {
    std::array<uint32_t, 3> words = {};
    Buffer buffer(*adapter, sizeof(words), Memory::Use::ReadBack);
    Timer timer(context, format, words.size(), [&](const Commands &commands, size_t section) {
      commands.fillBuffer(buffer.getHandle(), 4 * section, 4, 10 + section);
      recordBarrier(commands, kCopies, kCopies | kHost);
    });
    for (int replay = 0; replay < 2; ++replay) {
      buffer.getMemory().write(0, std::as_bytes(std::span<const uint32_t>({0, 0, 0})));
      Timer::Reading reading = guard([&] { return timer.replay(); });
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

} // namespace
} // namespace pumice::vulkan
