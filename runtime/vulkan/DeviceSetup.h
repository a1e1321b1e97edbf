#ifndef PUMICE_VULKAN_DEVICESETUP_H
#define PUMICE_VULKAN_DEVICESETUP_H

#include "vulkan/DeviceFacts.h"
#include "vulkan/TimestampFormat.h"

#include <optional>

namespace pumice::vulkan {

/// Every decision about a GPU, as plain data.
struct DeviceSetup {
  /// What to enable.
  std::vector<const char *> extensions;
  Features features;
  uint32_t queueFamily = 0;

  /// What the device offers once that is enabled.
  schema::TargetT target;
  TimestampFormat timestamps;
  uint64_t bufferImageGranularity = 1;

  bool isSoftware = false;
  /// Of several devices, the one of lowest rank is the default.
  int rank = 0;
};

/// Nothing if the device lacks Vulkan 1.1 or a compute queue.
std::optional<DeviceSetup> chooseSetup(const DeviceFacts &facts);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICESETUP_H
