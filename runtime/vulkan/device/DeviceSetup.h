#ifndef PUMICE_VULKAN_DEVICE_DEVICESETUP_H
#define PUMICE_VULKAN_DEVICE_DEVICESETUP_H

#include "core/Timing.h"
#include "vulkan/device/DeviceFacts.h"
#include "vulkan/timing/TimestampFormat.h"

#include <optional>

namespace pumice::vulkan {

/// Every decision about a GPU, as plain data.
struct DeviceSetup {
  /// What to enable.
  std::vector<const char *> extensions;
  Features features;
  uint32_t queueFamily = 0;
  uint32_t queueCount = 1;

  /// What the device offers once that is enabled.
  schema::TargetT target;
  TimestampFormat timestamps;
  uint64_t bufferImageGranularity = 1;
  uint64_t uniformAlignment = 1;
  uint64_t maxAllocationBytes = 0;
  /// Whether the GPU's own memory is the host's, so that buffers need no staging.
  bool hasUnifiedMemory = false;
  /// How many bytes of tensors the dispatches of one submission may touch.
  uint64_t submissionBytes = 0;
  /// How long a wait polls its fence before it blocks.
  Duration pollingTime{};
  /// How much of a loop's work may be queued on the GPU, where nothing can interrupt it. The wait
  /// that ends such a stretch costs a thousandth of it.
  Duration loopLeadTime = std::chrono::milliseconds(250);
  /// Equal where one's compiled pipelines suit the other.
  std::string pipelineIdentity;

  bool isSoftware = false;
  /// Of several devices, the one of lowest rank is the default.
  int rank = 0;
};

/// Nothing if the device lacks Vulkan 1.1 or a compute queue.
std::optional<DeviceSetup> chooseSetup(const DeviceFacts &facts);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_DEVICESETUP_H
