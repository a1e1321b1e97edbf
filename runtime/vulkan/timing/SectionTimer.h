#ifndef PUMICE_VULKAN_TIMING_SECTIONTIMER_H
#define PUMICE_VULKAN_TIMING_SECTIONTIMER_H

#include "vulkan/device/Context.h"
#include "vulkan/planning/Range.h"

namespace pumice::vulkan {

/// Records consecutive sections of work once, and times them on every replay.
///
/// With usable timestamps each group of sections is one submission, with a timestamp between any
/// two. Without, each section is a submission of its own, timed by the host's clock.
class SectionTimer {
public:
  using Recorder = std::function<void(const Commands &, size_t section)>;

  struct Reading {
    /// From the first submission until the host knew that all was done.
    Duration host;
    std::vector<Duration> sections;
  };

  /// There is at least one group, and they follow each other from section 0.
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
