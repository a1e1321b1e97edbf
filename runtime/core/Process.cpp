#include "core/Process.h"

#include "core/Support.h"
#include "core/Timing.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace pumice {
namespace {

constexpr std::chrono::milliseconds kInterruptPeriod(50);

std::atomic<void (*)()> interruptHandler;
std::atomic<std::thread::id> exitingThread;

/// Counts the forks since the first call in this process or an ancestor. Comparing process ids
/// instead would cost a system call in each run.
uint32_t countForks() {
  static std::atomic<uint32_t> forks;
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

} // namespace

Origin::Origin() : forks(countForks()) {}

bool Origin::isInherited() const { return forks != countForks(); }

void Origin::check(std::string_view subject) const {
  if (isInherited())
    fail(Error::Kind::Unsupported, subject,
         " cannot be used here: it was in use before this "
         "process was forked\n  start the process anew, as multiprocessing's \"spawn\" does, or "
         "fork before the first use");
}

bool isMainThread() { return gettid() == getpid(); }

void setInterruptHandler(void (*handler)()) { interruptHandler = handler; }

void checkInterrupt() {
  checkExit();
  void (*handler)() = interruptHandler;
  thread_local Stopwatch sinceCheck;
  if (!handler || sinceCheck.getElapsed() < kInterruptPeriod)
    return;
  sinceCheck = {};
  if (isMainThread())
    handler();
}

void beginExit() { exitingThread = std::this_thread::get_id(); }

bool isExiting() { return exitingThread.load() != std::thread::id(); }

void checkExit() {
  if (isExiting() && exitingThread.load() != std::this_thread::get_id())
    fail(Error::Kind::Unsupported, "another thread is ending the process");
}

} // namespace pumice
