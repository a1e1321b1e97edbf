#include "vulkan/timing/SectionTimer.h"

#include "vulkan/timing/Timestamps.h"

namespace pumice::vulkan {

SectionTimer::SectionTimer(Context &context, TimestampFormat format, std::vector<Range> groups,
                           const Recorder &record)
    : context(context), format(format), groups(std::move(groups)),
      timestampCount(this->groups.back().end + this->groups.size()) {
  if (format.getClock() == Clock::Host) {
    for (size_t section = 0; section < this->groups.back().end; ++section)
      submissions.push_back(
          context.record([&](const Commands &commands) { record(commands, section); }));
    return;
  }

  timestamps = context.getAdapter().getDevice().createQueryPool(
      {.queryType = vk::QueryType::eTimestamp, .queryCount = timestampCount});
  uint32_t next = 0;
  for (Range group : this->groups)
    submissions.push_back(context.record([&](const Commands &commands) {
      commands.resetQueryPool(timestamps, next, group.end - group.begin + 1);
      commands.writeTimestamp(kAfterAllWork, timestamps, next++);
      for (size_t section = group.begin; section < group.end; ++section) {
        record(commands, section);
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
  if (format.getClock() == Clock::Device)
    reading.sections = readTimestamps();
  return reading;
}

std::vector<Duration> SectionTimer::readTimestamps() const {
  std::vector<uint64_t> ticks = readTicks(timestamps, timestampCount);
  std::vector<Duration> sections;
  for (size_t group = 0; group < groups.size(); ++group)
    for (size_t section = groups[group].begin; section < groups[group].end; ++section)
      sections.push_back(format.getTimeBetween(ticks[group + section], ticks[group + section + 1]));
  return sections;
}

} // namespace pumice::vulkan
