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

/// A thread that a driver holds for longer must not keep the process from ending.
constexpr auto kExitPatience = 20s;

std::atomic<int> allCalls;
thread_local int ownCalls;
std::atomic<bool> wasCalledSinceFork;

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

/// The exit handlers of a driver or a layer would have a forked child wait for threads that it
/// lacks. They cannot be told from others, so the child runs none of those that it inherits. Only
/// glibc tells a handler the status, and Android's apps do not fork.
bool watchForks() {
#ifdef __GLIBC__
  // Unloading this library would leave its handler behind.
  if (Dl_info library; dladdr(&allCalls, &library))
    dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  static constexpr auto kEndChild = [](int status, void *) {
    if (!getOrigin().isInherited())
      return;
    std::fflush(nullptr);
    _exit(status);
  };
  // The last handler runs first, and any call may have made the driver add one.
  auto beforeFork = [] {
    if (wasCalledSinceFork.exchange(false))
      on_exit(kEndChild, nullptr);
  };
  pthread_atfork(beforeFork, nullptr, nullptr);
#endif
  return true;
}

} // namespace

// A call counts itself before it looks for an exit, and an exit announces itself before it looks at
// the count. So one of them always sees the other.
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
