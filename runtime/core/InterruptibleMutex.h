#ifndef PUMICE_CORE_INTERRUPTIBLEMUTEX_H
#define PUMICE_CORE_INTERRUPTIBLEMUTEX_H

#include "core/Process.h"

#include <atomic>
#include <mutex>
#include <thread>

namespace pumice {

/// A mutex that is held for a whole call, which may be long. Waiting for it can be interrupted, and
/// a wait that could never end is an error.
class InterruptibleMutex {
public:
  /// `subject` names what it guards in messages, and must outlive it.
  explicit InterruptibleMutex(std::string_view subject) : subject(subject) {}

  void lock();
  void unlock();

  /// For destructors, which cannot fail. The lock is empty where a wait could never end.
  std::unique_lock<std::timed_mutex> lockQuietly();

private:
  std::string_view subject;
  Origin origin;
  std::timed_mutex mutex;
  std::atomic<std::thread::id> holder;
};

} // namespace pumice

#endif // PUMICE_CORE_INTERRUPTIBLEMUTEX_H
