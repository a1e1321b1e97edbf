#ifndef PUMICE_VULKAN_DEVICE_INSTANCE_H
#define PUMICE_VULKAN_DEVICE_INSTANCE_H

#include "vulkan/device/DeviceSetup.h"
#include "vulkan/device/Loader.h"
#include "vulkan/device/Loan.h"
#include "vulkan/device/Validation.h"

namespace pumice {
struct ForeignDevice;
} // namespace pumice

namespace pumice::vulkan {

/// A physical device that can run modules.
struct Gpu {
  vk::raii::PhysicalDevice handle;
  DeviceSetup setup;
};

/// Owns the VkInstance and its debug messenger, and lists the usable physical devices.
class Instance {
public:
  /// If there is no usable GPU, throws an Unsupported error that says what to install.
  Instance(PFN_vkGetInstanceProcAddr loader, Validation validation);
  /// Borrows an application's instance. Its one GPU has only what that VkDevice was created with.
  explicit Instance(const ForeignDevice &foreign);

  /// Returns the process-wide instance, with the validation that PUMICE_VALIDATE asks for. It is
  /// never destroyed: drivers are slow to load, and exit() may tear them down before our
  /// destructors run.
  static const Instance &get();

  const vk::raii::Instance &getHandle() const { return handle; }
  bool isValidating() const { return validation != Validation::Off; }
  /// Returns at least one GPU, with the best first.
  const std::vector<Gpu> &getGpus() const { return gpus; }

private:
  Validation validation;
  vk::raii::Context loader;
  vk::raii::Instance handle = nullptr;
  Loan<vk::raii::Instance> loan;
  vk::raii::DebugUtilsMessengerEXT messenger = nullptr;
  std::vector<Gpu> gpus;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_INSTANCE_H
