#include "vulkan/timing/SectionTimer.h"

#include "vulkan/timing/Timestamps.h"

#include <numeric>

namespace pumice::vulkan {

SectionTimer::SectionTimer(Context &context, TimestampFormat format,
                           const std::vector<size_t> &groupSizes, const Recorder &record)
    : context(context), format(format) {
  size_t sections = std::accumulate(groupSizes.begin(), groupSizes.end(), size_t{0});
  if (format.getClock() == Clock::Host) {
    for (size_t section = 0; section < sections; ++section)
      submissions.push_back(
          context.record([&](const Commands &commands) { record(commands, section); }));
    return;
  }

  uint32_t count = sections + groupSizes.size();
  timestamps = context.getAdapter().getDevice().createQueryPool(
      {.queryType = vk::QueryType::eTimestamp, .queryCount = count});
  uint32_t next = 0;
  for (size_t size : groupSizes)
    submissions.push_back(context.record([&](const Commands &commands) {
      commands.resetQueryPool(timestamps, next, size + 1);
      commands.writeTimestamp(kAfterAllWork, timestamps, next++);
      for (size_t index = 0; index < size; ++index) {
        record(commands, /*section=*/ends.size());
        ends.push_back(next);
        commands.writeTimestamp(kAfterAllWork, timestamps, next++);
      }
    }));
}

SectionTimer::Reading SectionTimer::replay() {
  context.finish();
  Reading reading{};
  Stopwatch whole;
  for (const Commands &commands : submissions) {
    Stopwatch section;
    context.submit({&*commands, 1});
    if (format.getClock() == Clock::Host) {
      context.finish();
      reading.sections.push_back(section.getElapsed());
    }
  }
  context.finish();
  reading.host = whole.getElapsed();
  if (format.getClock() == Clock::Device) {
    std::vector<uint64_t> ticks = readTicks(timestamps, ends.back() + 1);
    for (uint32_t end : ends)
      reading.sections.push_back(format.getTimeBetween(ticks[end - 1], ticks[end]));
  }
  return reading;
}

} // namespace pumice::vulkan
