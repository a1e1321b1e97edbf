#ifndef PUMICE_CORE_TIMING_H
#define PUMICE_CORE_TIMING_H

#include <chrono>

namespace pumice {

using Duration = std::chrono::duration<double>;

/// The clock that measures a device's time. The host's is used if the device has no timestamps.
enum class Clock { Device, Host };

/// How long some work took, as the host and the device saw it.
struct Timing {
  Duration host;
  Duration device;
};

/// Reads the host's clock.
class Stopwatch {
public:
  Duration getElapsed() const { return std::chrono::steady_clock::now() - start; }

private:
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

} // namespace pumice

#endif // PUMICE_CORE_TIMING_H
