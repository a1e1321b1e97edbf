#ifndef PUMICE_VULKAN_TIMING_TIMESTAMPFORMAT_H
#define PUMICE_VULKAN_TIMING_TIMESTAMPFORMAT_H

#include "core/Timing.h"

#include <cstdint>

namespace pumice::vulkan {

/// A queue family's timestampValidBits, and its device's timestampPeriod.
struct TimestampFormat {
  uint32_t validBits = 0;
  double nanosecondsPerTick = 0;

  /// Some drivers have timestamps but report a period of zero, which makes them useless.
  Clock getClock() const {
    return validBits != 0 && nanosecondsPerTick > 0 ? Clock::Device : Clock::Host;
  }

  /// Converts two timestamps to a duration. The counter may have wrapped around once between them.
  Duration getTimeBetween(uint64_t start, uint64_t end) const {
    uint64_t mask = validBits < 64 ? (uint64_t{1} << validBits) - 1 : ~uint64_t{0};
    return std::chrono::duration<double, std::nano>(((end - start) & mask) * nanosecondsPerTick);
  }
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_TIMING_TIMESTAMPFORMAT_H
