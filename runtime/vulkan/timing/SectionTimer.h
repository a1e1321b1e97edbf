#ifndef PUMICE_VULKAN_TIMING_SECTIONTIMER_H
#define PUMICE_VULKAN_TIMING_SECTIONTIMER_H

#include "vulkan/device/Context.h"
#include "vulkan/planning/Range.h"

namespace pumice::vulkan {

/// Records consecutive sections of work, such as dispatches, once, and times each on every replay.
///
/// With timestamp queries, a group of sections is one submission, with a timestamp before its first
/// section and after each one. Without them, each section is a submission, which the host's clock
/// times.
class SectionTimer {
public:
  using Recorder = std::function<void(const Commands &, size_t section)>;

  struct Reading {
    /// The wall time from the first submission until the last wait returned.
    Duration host;
    std::vector<Duration> sections;
  };

  /// `groups` must partition the sections in order, as in {[0, 3), [3, 4)}, and must not be empty.
  SectionTimer(Context &context, TimestampFormat format, std::vector<Range> groups,
               const Recorder &record);

  Reading replay();

private:
  std::vector<Duration> readTimestamps() const;

  Context &context;
  TimestampFormat format;
  std::vector<Range> groups;
  uint32_t timestampCount;
  vk::raii::QueryPool timestamps = nullptr;
  std::vector<Commands> submissions;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_TIMING_SECTIONTIMER_H
