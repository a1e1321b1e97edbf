#ifndef PUMICE_VULKAN_DEVICE_INSTANCE_H
#define PUMICE_VULKAN_DEVICE_INSTANCE_H

#include "vulkan/device/DeviceSetup.h"
#include "vulkan/device/Loader.h"
#include "vulkan/device/Validation.h"

namespace pumice::vulkan {

/// A physical device that can run modules.
struct Gpu {
  vk::raii::PhysicalDevice handle;
  DeviceSetup setup;
};

/// The connection to the Vulkan loader.
class Instance {
public:
  /// Throws an Unsupported error that says what to install, unless there is a usable GPU.
  Instance(PFN_vkGetInstanceProcAddr loader, Validation validation);

  /// The process's own, validated as PUMICE_VALIDATE says. It is never destroyed: drivers take
  /// long to load, and exit() may take them down before any destructor of ours.
  static const Instance &get();

  const vk::raii::Instance &getHandle() const { return handle; }
  bool isValidating() const { return validation != Validation::Off; }
  /// At least one, best first.
  const std::vector<Gpu> &getGpus() const { return gpus; }

private:
  Validation validation;
  vk::raii::Context loader;
  vk::raii::Instance handle = nullptr;
  vk::raii::DebugUtilsMessengerEXT messenger = nullptr;
  std::vector<Gpu> gpus;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_INSTANCE_H
