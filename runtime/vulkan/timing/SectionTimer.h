#ifndef PUMICE_VULKAN_TIMING_SECTIONTIMER_H
#define PUMICE_VULKAN_TIMING_SECTIONTIMER_H

#include "vulkan/device/Context.h"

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

  /// `groupSizes` says how many sections each group has. There must be at least one section.
  SectionTimer(Context &context, TimestampFormat format, const std::vector<size_t> &groupSizes,
               const Recorder &record);

  Reading replay();

private:
  Context &context;
  TimestampFormat format;
  vk::raii::QueryPool timestamps = nullptr;
  /// For each section, the timestamp after it. The one before that marks its start.
  std::vector<uint32_t> ends;
  std::vector<Commands> submissions;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_TIMING_SECTIONTIMER_H
