#ifndef PUMICE_VULKAN_DEVICE_DEVICEFACTS_H
#define PUMICE_VULKAN_DEVICE_DEVICEFACTS_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// Vulkan's headers define this name only if provisional extensions are enabled.
constexpr const char *kPortabilitySubset = "VK_KHR_portability_subset";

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

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_DEVICEFACTS_H
