#ifndef PUMICE_VULKAN_TIMER_H
#define PUMICE_VULKAN_TIMER_H

#include "vulkan/Context.h"

namespace pumice::vulkan {

/// Records consecutive sections of work once, and times them on every replay.
///
/// With usable timestamps that is one submission, with a timestamp between any two sections.
/// Without, each section is a submission of its own, timed by the host's clock.
class Timer {
public:
  using Recorder = std::function<void(const Commands &, size_t section)>;

  struct Reading {
    /// From the first submission until the host knew that all was done.
    Duration host;
    std::vector<Duration> sections;
  };

  Timer(Context &context, TimestampFormat format, size_t sectionCount, const Recorder &record);

  Reading replay();

private:
  std::vector<Duration> readTimestamps() const;

  Context &context;
  TimestampFormat format;
  uint32_t timestampCount;
  vk::raii::QueryPool timestamps = nullptr;
  std::vector<Commands> submissions;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_TIMER_H
