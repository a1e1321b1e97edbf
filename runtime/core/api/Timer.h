#ifndef PUMICE_CORE_API_TIMER_H
#define PUMICE_CORE_API_TIMER_H

#include "core/Error.h"
#include "core/Timing.h"

#include <atomic>
#include <mutex>

namespace pumice {

/// Measures how long a device takes from the work before `Device::startTimer` to the end of the
/// work before `stop`, idle time included. Any thread may use it.
class Timer {
public:
  virtual ~Timer() = default;

  /// Does not wait for the device. Only the first call counts.
  void stop() {
    std::scoped_lock lock(stopping);
    if (!isStopped)
      markEnd();
    isStopped = true;
  }

  /// Waits until the device has reached the end.
  Duration getElapsed() const {
    if (!isStopped)
      throw Error(Error::Kind::BadInput, "the timer is still running\n  stop it first");
    return measure();
  }

  virtual Clock getClock() const = 0;

private:
  virtual void markEnd() = 0;
  virtual Duration measure() const = 0;

  std::mutex stopping;
  std::atomic<bool> isStopped = false;
};

} // namespace pumice

#endif // PUMICE_CORE_API_TIMER_H
