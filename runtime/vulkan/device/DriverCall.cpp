#include "vulkan/device/DriverCall.h"

#include "core/Process.h"
#include "vulkan/device/Adapter.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

namespace pumice::vulkan {
namespace {

using namespace std::chrono_literals;

/// How long exit() waits for other threads. One that hangs in the driver must not block it forever.
constexpr auto kExitTimeout = 20s;

std::atomic<int> allCalls;
thread_local int ownCalls;
std::atomic<bool> wasCalledSinceFork;

/// Returns the process that first called the driver.
const Origin &getOrigin() {
  static const Origin origin;
  return origin;
}

/// Refuses new driver calls, and waits for those of other threads. Returns true if none is left. It
/// returns false if called again, in a forked child, or on a timeout.
bool stopOtherThreads() {
  if (isExiting())
    return false;
  beginExit();
  if (getOrigin().isInherited())
    return false;
  for (Stopwatch waiting; allCalls > ownCalls; std::this_thread::sleep_for(1ms))
    if (waiting.getElapsed() > kExitTimeout)
      return false;
  return true;
}

struct MainThreadSentinel {
  ~MainThreadSentinel() { prepareForExit(); }
};

/// Handles an exit() on a thread other than the main one. It is destroyed before the static objects
/// that loading the driver constructed. Those that the driver constructed later are already gone,
/// so it is too late to wait for the GPUs.
struct StaticSentinel {
  ~StaticSentinel() { stopOtherThreads(); }
};

/// Handles an exit() on the main thread. exit() destroys that thread's thread_local objects before
/// any static one, so the driver is still intact when the sentinel runs.
bool watchMainThread() noexcept {
  if (isMainThread())
    thread_local MainThreadSentinel sentinel;
  return true;
}

/// Installs the sentinel when the library is loaded, because the main thread may never call Vulkan.
[[maybe_unused]] const bool isWatching = watchMainThread();

/// Makes a forked child skip the exit handlers that it inherits. Those of a driver or a layer would
/// wait for threads that the child lacks, and they cannot be told from other handlers. This needs
/// glibc's on_exit(), which passes the exit status. Android lacks it, but its apps do not fork.
bool watchForks() {
#ifdef __GLIBC__
  // Pin this library, because dlclose() would leave a dangling handler.
  if (Dl_info library; dladdr(&allCalls, &library))
    dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  static constexpr auto kEndChild = [](int status, void *) {
    if (!getOrigin().isInherited())
      return;
    std::fflush(nullptr);
    _exit(status);
  };
  // Handlers run in reverse order of registration, and any Vulkan call may have registered one. So
  // ours is registered again before a fork, if there has been a call since the last fork.
  auto beforeFork = [] {
    if (wasCalledSinceFork.exchange(false))
      on_exit(kEndChild, nullptr);
  };
  pthread_atfork(beforeFork, nullptr, nullptr);
#endif
  return true;
}

} // namespace

// A call increments the count and then reads the exit flag, while exit() sets the flag and then
// reads the count. As in Dekker's algorithm, at least one of them sees the other.
DriverCall::DriverCall() {
  ++allCalls;
  ++ownCalls;
  wasCalledSinceFork = true;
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
  [[maybe_unused]] static const bool once = watchForks();
  watchMainThread();
}

} // namespace pumice::vulkan
