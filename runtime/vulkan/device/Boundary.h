// Where callers enter the back end: through a call, or by dropping an object.

#ifndef PUMICE_VULKAN_DEVICE_BOUNDARY_H
#define PUMICE_VULKAN_DEVICE_BOUNDARY_H

#include "vulkan/Api.h"
#include "vulkan/device/DriverCall.h"

namespace pumice::vulkan {

Error translateError(const vk::SystemError &error);

/// Throws an Internal error if the validation layer has reported anything.
void throwOnValidationMessages();

/// Calls `body` as a DriverCall, and turns Vulkan's errors and the validation layer's messages into
/// Errors.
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

/// The deleter of objects that own Vulkan handles and that callers keep alive.
///
/// It deletes nothing in a forked child, or once the process exits.
/// A destructor cannot throw, so a validation message during deletion ends the process.
class Teardown {
public:
  Teardown() { watchForExit(); }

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

#endif // PUMICE_VULKAN_DEVICE_BOUNDARY_H
