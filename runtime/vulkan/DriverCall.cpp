#include "vulkan/DriverCall.h"

#include "core/Process.h"
#include "vulkan/Adapter.h"

#include <thread>

namespace pumice::vulkan {
namespace {

using namespace std::chrono_literals;

/// A thread that a driver holds for longer must not keep the process from ending.
constexpr auto kExitPatience = 20s;

std::atomic<int> allCalls;
thread_local int ownCalls;

/// The process that first called the driver.
const Origin &getOrigin() {
  static const Origin origin;
  return origin;
}

/// Whether this thread now has the driver to itself. It is false from the second call on.
bool stopOtherThreads() {
  if (isExiting())
    return false;
  beginExit();
  if (getOrigin().isInherited())
    return false;
  for (Stopwatch waiting; allCalls > ownCalls; std::this_thread::sleep_for(1ms))
    if (waiting.getElapsed() > kExitPatience)
      return false;
  return true;
}

struct MainThreadSentinel {
  ~MainThreadSentinel() { prepareForExit(); }
};

/// If another thread than the main one exits, this goes before all that loading the driver
/// constructed. What that constructed later is already gone, so it must not wait for the GPUs.
struct StaticSentinel {
  ~StaticSentinel() { stopOtherThreads(); }
};

/// exit() destroys its own thread's objects before any static one.
bool watchMainThread() noexcept {
  if (isMainThread())
    thread_local MainThreadSentinel sentinel;
  return true;
}

/// The main thread may leave all use of Vulkan to others.
[[maybe_unused]] const bool isWatching = watchMainThread();

} // namespace

// A call counts itself before it looks for an exit, and an exit announces itself before it looks at
// the count. So one of them always sees the other.
DriverCall::DriverCall() {
  ++allCalls;
  ++ownCalls;
}

DriverCall::~DriverCall() {
  --ownCalls;
  --allCalls;
}

void DriverCall::check() const {
  getOrigin().check("Vulkan");
  checkExit();
}

bool DriverCall::mayDestroy() const { return !getOrigin().isInherited() && !isExiting(); }

void prepareForExit() {
  if (stopOtherThreads())
    Adapter::drainAll();
}

void watchForExit() {
  static StaticSentinel sentinel;
  watchMainThread();
}

} // namespace pumice::vulkan
