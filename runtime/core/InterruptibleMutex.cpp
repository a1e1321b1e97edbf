#include "core/InterruptibleMutex.h"

#include "core/Support.h"

namespace pumice {
namespace {

constexpr std::chrono::milliseconds kWaitingPeriod(100);

} // namespace

void InterruptibleMutex::lock() {
  if (holder == std::this_thread::get_id()) {
    // A thread of a forked child may have the id of one that the parent had.
    origin.check(subject);
    fail(Error::Kind::BadInput, subject, " is busy with the call that this one interrupted",
         "\n  in a signal handler, only raise an exception or set a flag");
  }
  for (bool isOurs = mutex.try_lock(); !isOurs; isOurs = mutex.try_lock_for(kWaitingPeriod)) {
    // The thread that held it at a fork does not exist in the child.
    origin.check(subject);
    checkInterrupt();
  }
  holder = std::this_thread::get_id();
}

void InterruptibleMutex::unlock() {
  holder = std::thread::id();
  mutex.unlock();
}

std::unique_lock<std::timed_mutex> InterruptibleMutex::lockQuietly() {
  if (holder == std::this_thread::get_id())
    return {};
  return origin.isInherited() ? std::unique_lock(mutex, std::try_to_lock) : std::unique_lock(mutex);
}

} // namespace pumice
