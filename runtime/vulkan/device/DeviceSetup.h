#ifndef PUMICE_VULKAN_DEVICE_DEVICESETUP_H
#define PUMICE_VULKAN_DEVICE_DEVICESETUP_H

#include "core/Timing.h"
#include "vulkan/device/DeviceFacts.h"
#include "vulkan/timing/TimestampFormat.h"

#include <optional>

namespace pumice::vulkan {

/// How the runtime configures and uses one GPU. It is a pure function of the DeviceFacts, so it can
/// be tested without that GPU.
struct DeviceSetup {
  /// What the VkDevice is created with.
  std::vector<const char *> extensions;
  Features features;
  uint32_t queueFamily = 0;
  uint32_t queueCount = 1;

  /// The compiler's view of the device, with only the enabled features.
  schema::TargetT target;
  TimestampFormat timestamps;
  uint64_t bufferImageGranularity = 1;
  uint64_t uniformAlignment = 1;
  uint64_t maxAllocationBytes = 0;
  /// Whether the GPU shares the host's memory, so that buffers need no staging.
  bool hasUnifiedMemory = false;
  /// The most bytes of tensors that one submission may touch. It stands in for running time, which
  /// the driver's watchdog limits.
  uint64_t submissionBytes = 0;
  /// How long a wait polls its fence before it blocks.
  Duration pollingTime{};
  /// How far the host may run ahead of the GPU in a loop. Queued work cannot be interrupted, so
  /// this bounds the delay of Ctrl-C. Each wait costs about a thousandth of this time.
  Duration loopLeadTime = std::chrono::milliseconds(250);
  /// Two devices can share pipeline cache data if these strings are equal.
  std::string pipelineIdentity;

  bool isSoftware = false;
  /// The device with the lowest rank is the default.
  int rank = 0;
  /// The alignment of an imported host pointer and of its size.
  uint64_t hostPointerAlignment = 0;

  bool has(std::string_view extension) const { return contains(extensions, extension); }
  bool hasGlobalPriority() const {
    return has(vk::KHRGlobalPriorityExtensionName) || has(kOlderGlobalPriority);
  }
};

/// Returns nothing if the device lacks Vulkan 1.1 or a compute queue. Only the queue families
/// from `firstFamily` on are considered.
std::optional<DeviceSetup> chooseSetup(const DeviceFacts &facts, uint32_t firstFamily = 0);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_DEVICESETUP_H
