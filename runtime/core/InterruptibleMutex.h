#ifndef PUMICE_CORE_INTERRUPTIBLEMUTEX_H
#define PUMICE_CORE_INTERRUPTIBLEMUTEX_H

#include "core/Process.h"

#include <atomic>
#include <mutex>
#include <thread>

namespace pumice {

/// A mutex that is held for a whole call, which may be long. Ctrl-C interrupts a wait for it. Where
/// a plain mutex would deadlock, in a signal handler or after a fork, this one throws.
class InterruptibleMutex {
public:
  /// `subject` names what it guards in messages, and must outlive it.
  explicit InterruptibleMutex(std::string_view subject) : subject(subject) {}

  void lock();
  void unlock();

  /// Locks without throwing, for destructors. Where that would deadlock, it returns an empty lock.
  std::unique_lock<std::timed_mutex> lockQuietly();

private:
  std::string_view subject;
  Origin origin;
  std::timed_mutex mutex;
  std::atomic<std::thread::id> holder;
};

} // namespace pumice

#endif // PUMICE_CORE_INTERRUPTIBLEMUTEX_H
