#include "vulkan/device/DeviceFacts.h"

namespace pumice::vulkan {
namespace {

/// Queries a device of Vulkan 1.1 or later, using only the structures that its version and
/// extensions define.
class Query {
public:
  Query(const vk::raii::PhysicalDevice &device, uint32_t apiVersion)
      : device(device), apiVersion(apiVersion),
        extensions(device.enumerateDeviceExtensionProperties()) {}

  void fill(DeviceFacts &facts) const {
    facts.subgroups = getProperties<vk::PhysicalDeviceSubgroupProperties>();
    facts.maxAllocationBytes =
        getProperties<vk::PhysicalDeviceMaintenance3Properties>().maxMemoryAllocationSize;
    facts.computeUnits = countComputeUnits();
    facts.isPortabilitySubset = has(kPortabilitySubset);

    if (apiVersion >= vk::ApiVersion12 || has(vk::KHRDriverPropertiesExtensionName))
      facts.driverId =
          static_cast<uint32_t>(getProperties<vk::PhysicalDeviceDriverProperties>().driverID);
    if (apiVersion >= vk::ApiVersion12 || has(vk::KHRShaderFloat16Int8ExtensionName)) {
      auto narrow = getFeatures<vk::PhysicalDeviceShaderFloat16Int8Features>();
      facts.features.float16 = narrow.shaderFloat16;
      facts.features.int8 = narrow.shaderInt8;
    }
    if (apiVersion >= vk::ApiVersion12 || has(vk::KHRVulkanMemoryModelExtensionName))
      facts.features.memoryModel =
          getFeatures<vk::PhysicalDeviceVulkanMemoryModelFeatures>().vulkanMemoryModel;
    if (apiVersion >= vk::ApiVersion12 || has(vk::KHRShaderFloatControlsExtensionName))
      facts.features.specialFloats = getProperties<vk::PhysicalDeviceFloatControlsProperties>()
                                         .shaderSignedZeroInfNanPreserveFloat32;
    if (apiVersion >= vk::ApiVersion13 || has(vk::EXTSubgroupSizeControlExtensionName)) {
      auto control = getFeatures<vk::PhysicalDeviceSubgroupSizeControlFeatures>();
      facts.features.subgroupSizeControl =
          control.subgroupSizeControl && control.computeFullSubgroups;
      facts.subgroupSizes = getProperties<vk::PhysicalDeviceSubgroupSizeControlProperties>();
    }
    if (apiVersion >= vk::ApiVersion13 || has(vk::KHRShaderIntegerDotProductExtensionName)) {
      facts.features.integerDot =
          getFeatures<vk::PhysicalDeviceShaderIntegerDotProductFeatures>().shaderIntegerDotProduct;
      facts.dots = getProperties<vk::PhysicalDeviceShaderIntegerDotProductProperties>();
    }
    if (has(vk::KHRCooperativeMatrixExtensionName)) {
      facts.features.cooperativeMatrix =
          getFeatures<vk::PhysicalDeviceCooperativeMatrixFeaturesKHR>().cooperativeMatrix;
      facts.matrixStages = getProperties<vk::PhysicalDeviceCooperativeMatrixPropertiesKHR>()
                               .cooperativeMatrixSupportedStages;
      facts.matrices = device.getCooperativeMatrixPropertiesKHR();
    }
  }

private:
  bool has(std::string_view name) const { return hasExtension(extensions, name); }

  template <typename T>
  T getFeatures() const {
    return device.getFeatures2<vk::PhysicalDeviceFeatures2, T>().template get<T>();
  }

  template <typename T>
  T getProperties() const {
    return device.getProperties2<vk::PhysicalDeviceProperties2, T>().template get<T>();
  }

  uint32_t countComputeUnits() const {
    if (has(vk::NVShaderSmBuiltinsExtensionName))
      return getProperties<vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV>().shaderSMCount;
    if (has(vk::AMDShaderCoreProperties2ExtensionName))
      return getProperties<vk::PhysicalDeviceShaderCoreProperties2AMD>().activeComputeUnitCount;
    if (has(vk::ARMShaderCoreBuiltinsExtensionName))
      return getProperties<vk::PhysicalDeviceShaderCoreBuiltinsPropertiesARM>().shaderCoreCount;
    return 0;
  }

  const vk::raii::PhysicalDevice &device;
  uint32_t apiVersion;
  std::vector<vk::ExtensionProperties> extensions;
};

} // namespace

bool hasExtension(std::span<const vk::ExtensionProperties> extensions, std::string_view name) {
  return std::ranges::any_of(
      extensions, [&](const auto &extension) { return name == extension.extensionName.data(); });
}

DeviceFacts queryFacts(const vk::raii::PhysicalDevice &device, uint32_t instanceVersion) {
  DeviceFacts facts{.properties = device.getProperties(),
                    .queueFamilies = device.getQueueFamilyProperties()};
  facts.apiVersion = std::min(instanceVersion, facts.properties.apiVersion);
  if (facts.apiVersion >= vk::ApiVersion11)
    Query(device, facts.apiVersion).fill(facts);
  return facts;
}

} // namespace pumice::vulkan
