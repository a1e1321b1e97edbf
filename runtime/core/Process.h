// Lets calls that are under way notice a fork, a signal or the process's exit.

#ifndef PUMICE_CORE_PROCESS_H
#define PUMICE_CORE_PROCESS_H

#include <cstdint>
#include <string_view>

namespace pumice {

/// Remembers the process that constructed it. A fork copies only one thread, so its child can use
/// neither a driver, nor a connection, nor a lock of the parent's.
class Origin {
public:
  Origin();

  /// Whether this process is a fork of the one that constructed the object.
  bool isInherited() const;
  /// Throws in such a fork. The subject is what cannot be used, such as "Vulkan".
  void check(std::string_view subject) const;

private:
  uint32_t forks;
};

bool isMainThread();

/// Sets what checkInterrupt calls in the main thread, at most every 50 ms. It may throw.
void setInterruptHandler(void (*handler)());

/// Long calls call this wherever they can be abandoned. It throws whatever the interrupt handler
/// throws, or an Error once another thread has begun to exit.
void checkInterrupt();

/// Notes that this thread is ending the process.
void beginExit();
bool isExiting();
/// Throws if another thread is ending the process.
void checkExit();

} // namespace pumice

#endif // PUMICE_CORE_PROCESS_H
