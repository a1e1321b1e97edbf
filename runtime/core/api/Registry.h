// A back end registers itself when it is linked, so the core depends on none:
//
//   const BackendRegistration registration({"vulkan", listVulkanDevices, openVulkanDevice});
//
// Nothing refers to that object, and a linker would drop it from an archive. So a back end is an
// OBJECT library.

#ifndef PUMICE_CORE_API_REGISTRY_H
#define PUMICE_CORE_API_REGISTRY_H

#include "core/api/Device.h"

namespace pumice {

struct ForeignDevice;

struct BackendEntry {
  /// The part of a spec before any colon.
  std::string_view name;
  /// Gives at least one device, best first, or throws an Unsupported error that says what to
  /// install. The bare name opens the first.
  std::vector<DeviceInfo> (*list)();
  /// Opens a device that `list` gave.
  std::shared_ptr<Device> (*open)(DeviceInfo, const DeviceOptions &);
  /// Replaces `list` and `open` in a back end whose devices have addresses and cannot be listed.
  std::shared_ptr<Device> (*connect)(std::string_view spec, const DeviceOptions &) = nullptr;
  /// Opens a device on one that the application has created.
  std::shared_ptr<Device> (*adopt)(const ForeignDevice &, const DeviceOptions &) = nullptr;
};

struct BackendRegistration {
  explicit BackendRegistration(BackendEntry backend) noexcept;
};

std::span<const BackendEntry> getBackends();

/// Null if no such back end is linked.
const BackendEntry *findBackend(std::string_view name);

} // namespace pumice

#endif // PUMICE_CORE_API_REGISTRY_H
