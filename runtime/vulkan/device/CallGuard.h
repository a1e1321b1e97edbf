// Wraps the two ways in which callers reach Vulkan: guard() for calls, and GuardedDeleter for
// destructors. Both check for validation messages, and keep out of the driver after a fork or
// during exit.

#ifndef PUMICE_VULKAN_DEVICE_CALLGUARD_H
#define PUMICE_VULKAN_DEVICE_CALLGUARD_H

#include "vulkan/Api.h"
#include "vulkan/device/DriverCall.h"

namespace pumice::vulkan {

/// Turns a failed VkResult into an Error of the matching kind, with advice for the user.
Error translateError(const vk::SystemError &error);

/// Throws an Internal error if the validation layer has reported anything.
void throwOnValidationMessages();

/// Calls `body` inside a DriverCall. Vulkan-Hpp's exceptions and the validation layer's messages
/// are thrown as Errors.
template <typename Body>
auto guard(Body body) try {
  DriverCall call;
  call.check();
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    throwOnValidationMessages();
  } else {
    auto result = body();
    throwOnValidationMessages();
    return result;
  }
} catch (const vk::SystemError &error) {
  throwOnValidationMessages();
  throw translateError(error);
}

/// The smart-pointer deleter for objects that own Vulkan handles and whose lifetime a caller
/// controls. It leaks the object in a forked child and during exit, where the driver is unusable. A
/// validation message during deletion aborts the process, because a destructor cannot throw.
class GuardedDeleter {
public:
  GuardedDeleter() { watchForExit(); }

  template <typename T>
  void operator()(T *object) const {
    DriverCall call;
    if (!call.mayDestroy())
      return;
    delete object;
    abortOnValidationMessages();
  }

private:
  static void abortOnValidationMessages();
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_CALLGUARD_H
