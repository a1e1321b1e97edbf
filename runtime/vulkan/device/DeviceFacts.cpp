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
    fillSharing(facts);
  }

private:
  void fillSharing(DeviceFacts &facts) const {
    for (const char *name :
         {vk::EXTExternalMemoryHostExtensionName, vk::KHRExternalMemoryFdExtensionName,
          vk::EXTExternalMemoryDmaBufExtensionName, vk::EXTQueueFamilyForeignExtensionName,
          kHardwareBuffers, vk::KHRExternalSemaphoreFdExtensionName,
          vk::KHRGlobalPriorityExtensionName, kOlderGlobalPriority})
      if (has(name))
        facts.sharingExtensions.push_back(name);
    if (has(vk::EXTExternalMemoryHostExtensionName))
      facts.hostPointerAlignment =
          getProperties<vk::PhysicalDeviceExternalMemoryHostPropertiesEXT>()
              .minImportedHostPointerAlignment;
    facts.features.ycbcr =
        getFeatures<vk::PhysicalDeviceSamplerYcbcrConversionFeatures>().samplerYcbcrConversion;
  }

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

/// Returns the structure of this type in a pNext chain, or else one of zeros.
template <typename T>
T findInChain(const void *chain) {
  for (const auto *link = static_cast<const VkBaseInStructure *>(chain); link; link = link->pNext)
    if (link->sType == static_cast<VkStructureType>(T::structureType))
      return *reinterpret_cast<const T *>(link);
  return {};
}

} // namespace

void keepEnabled(DeviceFacts &facts, const vk::DeviceCreateInfo &info) {
  auto has = [&](std::string_view name) {
    return contains(std::span(info.ppEnabledExtensionNames, info.enabledExtensionCount), name);
  };
  std::erase_if(facts.sharingExtensions, [&](const char *name) { return !has(name); });

  const void *chain = info.pNext;
  auto core11 = findInChain<vk::PhysicalDeviceVulkan11Features>(chain);
  auto core12 = findInChain<vk::PhysicalDeviceVulkan12Features>(chain);
  auto core13 = findInChain<vk::PhysicalDeviceVulkan13Features>(chain);
  auto control = findInChain<vk::PhysicalDeviceSubgroupSizeControlFeatures>(chain);
  Features &features = facts.features;
  auto narrow = findInChain<vk::PhysicalDeviceShaderFloat16Int8Features>(chain);
  features.float16 &= core12.shaderFloat16 || narrow.shaderFloat16;
  features.int8 &= core12.shaderInt8 || narrow.shaderInt8;
  features.memoryModel &=
      core12.vulkanMemoryModel ||
      findInChain<vk::PhysicalDeviceVulkanMemoryModelFeatures>(chain).vulkanMemoryModel;
  features.subgroupSizeControl &= (core13.subgroupSizeControl && core13.computeFullSubgroups) ||
                                  (control.subgroupSizeControl && control.computeFullSubgroups);
  features.cooperativeMatrix &=
      findInChain<vk::PhysicalDeviceCooperativeMatrixFeaturesKHR>(chain).cooperativeMatrix != 0;
  features.integerDot &=
      core13.shaderIntegerDotProduct ||
      findInChain<vk::PhysicalDeviceShaderIntegerDotProductFeatures>(chain).shaderIntegerDotProduct;
  features.specialFloats &=
      facts.apiVersion >= vk::ApiVersion12 || has(vk::KHRShaderFloatControlsExtensionName);
  features.ycbcr &=
      core11.samplerYcbcrConversion ||
      findInChain<vk::PhysicalDeviceSamplerYcbcrConversionFeatures>(chain).samplerYcbcrConversion;
}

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
