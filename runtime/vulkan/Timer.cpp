#include "vulkan/Timer.h"

namespace pumice::vulkan {

Timer::Timer(Context &context, TimestampFormat format, size_t sectionCount, const Recorder &record)
    : context(context), format(format), timestampCount(sectionCount + 1) {
  if (format.getClock() == Clock::Host) {
    for (size_t section = 0; section < sectionCount; ++section)
      submissions.push_back(
          context.record([&](const Commands &commands) { record(commands, section); }));
    return;
  }

  timestamps = context.getAdapter().getDevice().createQueryPool(
      {.queryType = vk::QueryType::eTimestamp, .queryCount = timestampCount});
  submissions.push_back(context.record([&](const Commands &commands) {
    constexpr auto kAfterAllWork = vk::PipelineStageFlagBits::eBottomOfPipe;
    commands.resetQueryPool(timestamps, 0, timestampCount);
    commands.writeTimestamp(kAfterAllWork, timestamps, 0);
    for (size_t section = 0; section < sectionCount; ++section) {
      record(commands, section);
      commands.writeTimestamp(kAfterAllWork, timestamps, section + 1);
    }
  }));
}

Timer::Reading Timer::replay() {
  Reading reading{};
  for (const Commands &commands : submissions) {
    Stopwatch stopwatch;
    context.execute(commands);
    reading.host += reading.sections.emplace_back(stopwatch.getElapsed());
  }
  if (format.getClock() == Clock::Device)
    reading.sections = readTimestamps();
  return reading;
}

std::vector<Duration> Timer::readTimestamps() const {
  using enum vk::QueryResultFlagBits;
  std::vector<uint64_t> ticks =
      timestamps
          .getResults<uint64_t>(0, timestampCount, timestampCount * sizeof(uint64_t),
                                sizeof(uint64_t), e64 | eWait)
          .value;
  std::vector<Duration> sections;
  for (size_t end = 1; end < ticks.size(); ++end)
    sections.push_back(format.getTimeBetween(ticks[end - 1], ticks[end]));
  return sections;
}

} // namespace pumice::vulkan
