#ifndef PUMICE_CORE_API_PENDINGRUN_H
#define PUMICE_CORE_API_PENDINGRUN_H

#include "core/Timing.h"

namespace pumice {

/// A back end's hold on a run that it has started. Any thread may use it, even while another is in
/// a call on the model.
class PendingRun {
public:
  virtual ~PendingRun() = default;

  /// Returns whether the run is over, whatever its outcome. The time is short.
  virtual bool waitFor(Duration time) = 0;
  /// Asks that no more of the run be given to the device. It does not wait.
  virtual void cancel() = 0;
  /// Waits until no thread of this process works on the run. It can be interrupted.
  virtual void join() {}
  /// Whether the run may end before its last step, for a reason that its plan does not show.
  virtual bool mayStopEarly() const = 0;
};

} // namespace pumice

#endif // PUMICE_CORE_API_PENDINGRUN_H
