#include "vulkan/device/CallGuard.h"

#include "vulkan/device/Validation.h"

#include <cstdio>
#include <cstdlib>

namespace pumice::vulkan {

Error translateError(const vk::SystemError &error) {
  using enum Error::Kind;
  auto explain = [&](Error::Kind kind, std::string_view problem, std::string_view advice) {
    return Error(kind, concat(problem, " (", error.what(), ")\n  ", advice));
  };
  switch (static_cast<vk::Result>(error.code().value())) {
  case vk::Result::eErrorOutOfDeviceMemory:
  case vk::Result::eErrorOutOfHostMemory:
  case vk::Result::eErrorMemoryMapFailed:
  case vk::Result::eErrorTooManyObjects:
    return explain(OutOfMemory, "the Vulkan device is out of memory",
                   "drop other models, or compile for fp16 or smaller shapes");
  case vk::Result::eErrorDeviceLost:
    return explain(DeviceLost, "the Vulkan device was lost",
                   "open it again, then load its models and fill its tensors anew");
  case vk::Result::eErrorIncompatibleDriver:
  case vk::Result::eErrorInitializationFailed:
  case vk::Result::eErrorExtensionNotPresent:
  case vk::Result::eErrorFeatureNotPresent:
    return explain(Unsupported, "the Vulkan driver refused a request",
                   "update the driver, or choose another device");
  default:
    return explain(Internal, "a Vulkan call failed", "set PUMICE_VALIDATE=1 to learn more");
  }
}

void throwOnValidationMessages() {
  if (std::string messages = takeValidationMessages(); !messages.empty())
    fail(Error::Kind::Internal, "Vulkan validation failed:", messages);
}

void GuardedDeleter::abortOnValidationMessages() {
  if (std::string messages = takeValidationMessages(); !messages.empty()) {
    std::fprintf(stderr, "Vulkan validation failed during teardown:%s\n", messages.c_str());
    std::abort();
  }
}

} // namespace pumice::vulkan
