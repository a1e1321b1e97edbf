#ifndef PUMICE_VULKAN_DEVICE_DEVICEFACTS_H
#define PUMICE_VULKAN_DEVICE_DEVICEFACTS_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// Vulkan's headers define this name only if provisional extensions are enabled.
constexpr const char *kPortabilitySubset = "VK_KHR_portability_subset";

/// They define this one only for Android.
constexpr const char *kHardwareBuffers = "VK_ANDROID_external_memory_android_hardware_buffer";
/// Many phones have only this forerunner of VK_KHR_global_priority.
constexpr const char *kOlderGlobalPriority = "VK_EXT_global_priority";

/// The optional Vulkan features that kernels can use.
struct Features {
  bool float16 = false;
  bool memoryModel = false;
  /// Both subgroupSizeControl and computeFullSubgroups.
  bool subgroupSizeControl = false;
  bool cooperativeMatrix = false;
  bool integerDot = false;
  /// shaderSignedZeroInfNanPreserveFloat32. It is a property, so only its extension is enabled.
  bool specialFloats = false;
  /// shaderInt8. Only cooperative matrices of bytes use it.
  bool int8 = false;
  /// samplerYcbcrConversion, which only the import of hardware buffers uses.
  bool ycbcr = false;
};

/// A physical device's properties and features, as plain data that tests can fill in. Fields that
/// the driver does not report are zero.
struct DeviceFacts {
  /// The lower of the instance's version and the device's.
  uint32_t apiVersion = 0;
  vk::PhysicalDeviceProperties properties;
  std::vector<vk::QueueFamilyProperties> queueFamilies;
  Features features;
  /// A VkDriverId.
  uint32_t driverId = 0;
  /// Whether the driver layers Vulkan over another API, as MoltenVK does.
  bool isPortabilitySubset = false;
  /// The extensions that it has for sharing memory and semaphores, and for a queue's priority.
  std::vector<const char *> sharingExtensions;
  uint64_t hostPointerAlignment = 0;
  uint64_t maxAllocationBytes = 0;
  uint32_t computeUnits = 0;
  vk::PhysicalDeviceSubgroupProperties subgroups;
  vk::PhysicalDeviceSubgroupSizeControlProperties subgroupSizes;
  vk::PhysicalDeviceShaderIntegerDotProductProperties dots;
  vk::ShaderStageFlags matrixStages;
  std::vector<vk::CooperativeMatrixPropertiesKHR> matrices;
};

bool hasExtension(std::span<const vk::ExtensionProperties> extensions, std::string_view name);

DeviceFacts queryFacts(const vk::raii::PhysicalDevice &device, uint32_t instanceVersion);

/// Removes the features and extensions that a VkDevice was created without.
void keepEnabled(DeviceFacts &facts, const vk::DeviceCreateInfo &info);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_DEVICEFACTS_H
