#include "vulkan/device/DeviceSetup.h"

#include "schema/Generation.h"
#include "schema/Target_bfbs_generated.h"

#include <flatbuffers/reflection_generated.h>

namespace pumice::vulkan {
namespace {

using MatrixShapes = std::vector<std::unique_ptr<schema::MatrixShapeT>>;

constexpr auto kCompute = vk::ShaderStageFlagBits::eCompute;

/// Finds the device's vendor in the attributes of the enum's values, in Target.fbs.
schema::Family getFamily(const vk::PhysicalDeviceProperties &properties) {
  if (properties.deviceType == vk::PhysicalDeviceType::eCpu)
    return schema::Family::Software;
  std::string id = concat("0x", std::hex, properties.vendorID, " ");
  const auto &enums = *reflection::GetSchema(schema::TargetBinarySchema::data())->enums();
  for (const auto *family : *enums.LookupByKey("pumice.schema.Family")->values()) {
    const auto *attributes = family->attributes();
    const auto *vendors = attributes ? attributes->LookupByKey("vendors") : nullptr;
    if (vendors && vendors->value()->string_view().find(id) != std::string_view::npos)
      return static_cast<schema::Family>(family->value());
  }
  bool isDiscrete = properties.deviceType == vk::PhysicalDeviceType::eDiscreteGpu;
  return isDiscrete ? schema::Family::Desktop : schema::Family::Portable;
}

int getRank(vk::PhysicalDeviceType type) {
  using enum vk::PhysicalDeviceType;
  constexpr std::array kBestFirst = {eDiscreteGpu, eIntegratedGpu, eVirtualGpu, eOther, eCpu};
  return std::ranges::find(kBestFirst, type) - kBestFirst.begin();
}

std::optional<schema::DataType> getMatrixType(vk::ComponentTypeKHR type, const Features &features) {
  if (type == vk::ComponentTypeKHR::eSint8 && features.int8)
    return schema::DataType::I8;
  if (type == vk::ComponentTypeKHR::eSint32)
    return schema::DataType::I32;
  if (type == vk::ComponentTypeKHR::eFloat16)
    return schema::DataType::F16;
  if (type == vk::ComponentTypeKHR::eFloat32)
    return schema::DataType::F32;
  return std::nullopt;
}

MatrixShapes getMatrixShapes(const DeviceFacts &facts) {
  MatrixShapes shapes;
  for (const vk::CooperativeMatrixPropertiesKHR &matrix : facts.matrices) {
    auto operand = getMatrixType(matrix.AType, facts.features);
    auto accumulator = getMatrixType(matrix.CType, facts.features);
    if (!operand || !accumulator || matrix.BType != matrix.AType ||
        matrix.ResultType != matrix.CType || matrix.scope != vk::ScopeKHR::eSubgroup ||
        matrix.saturatingAccumulation)
      continue;
    shapes.push_back(
        std::make_unique<schema::MatrixShapeT>(schema::MatrixShapeT{.m = matrix.MSize,
                                                                    .n = matrix.NSize,
                                                                    .k = matrix.KSize,
                                                                    .operand = *operand,
                                                                    .accumulator = *accumulator}));
  }
  return shapes;
}

Features chooseFeatures(const DeviceFacts &facts) {
  Features features = facts.features;
  const auto &sizes = facts.subgroupSizes;
  features.subgroupSizeControl &= (sizes.requiredSubgroupSizeStages & kCompute) &&
                                  facts.subgroups.subgroupSize >= sizes.minSubgroupSize &&
                                  facts.subgroups.subgroupSize <= sizes.maxSubgroupSize;
  // Matrix kernels compute in fp16, use the memory model, and must run in full subgroups.
  features.cooperativeMatrix &= features.float16 && features.memoryModel &&
                                features.subgroupSizeControl && (facts.matrixStages & kCompute) &&
                                !getMatrixShapes(facts).empty();
  features.int8 &= features.cooperativeMatrix;
  return features;
}

std::vector<const char *> getExtensions(const DeviceFacts &facts, const Features &features) {
  uint32_t apiVersion = facts.apiVersion;
  std::vector<const char *> extensions = facts.sharingExtensions;
  // Vulkan requires this extension to be enabled wherever it is supported.
  if (facts.isPortabilitySubset)
    extensions.push_back(kPortabilitySubset);
  if (features.float16 && apiVersion < vk::ApiVersion12)
    extensions.push_back(vk::KHRShaderFloat16Int8ExtensionName);
  if (features.memoryModel && apiVersion < vk::ApiVersion12)
    extensions.push_back(vk::KHRVulkanMemoryModelExtensionName);
  if (features.subgroupSizeControl && apiVersion < vk::ApiVersion13)
    extensions.push_back(vk::EXTSubgroupSizeControlExtensionName);
  if (features.cooperativeMatrix)
    extensions.push_back(vk::KHRCooperativeMatrixExtensionName);
  if (features.integerDot && apiVersion < vk::ApiVersion13)
    extensions.push_back(vk::KHRShaderIntegerDotProductExtensionName);
  if (features.specialFloats && apiVersion < vk::ApiVersion12)
    extensions.push_back(vk::KHRShaderFloatControlsExtensionName);
  return extensions;
}

bool hasSubgroupArithmetic(const vk::PhysicalDeviceSubgroupProperties &subgroups) {
  using enum vk::SubgroupFeatureFlagBits;
  return (subgroups.supportedStages & kCompute) && (subgroups.supportedOperations & eBasic) &&
         (subgroups.supportedOperations & eVote) && (subgroups.supportedOperations & eArithmetic);
}

std::vector<schema::Feature> getTargetFeatures(const DeviceFacts &facts, const Features &enabled) {
  std::vector<schema::Feature> features;
  auto offer = [&](schema::Feature feature, bool isOffered) {
    if (isOffered)
      features.push_back(feature);
  };
  offer(schema::Feature::Float16, enabled.float16);
  offer(schema::Feature::MemoryModel, enabled.memoryModel);
  offer(schema::Feature::CooperativeMatrix, enabled.cooperativeMatrix);
  offer(schema::Feature::SubgroupArithmetic, hasSubgroupArithmetic(facts.subgroups));
  offer(schema::Feature::FixedSubgroupSize, enabled.subgroupSizeControl);
  offer(schema::Feature::IntegerDot, enabled.integerDot);
  offer(schema::Feature::SpecialFloats, enabled.specialFloats);
  return features;
}

schema::LimitsT getLimits(const DeviceFacts &facts, const Features &enabled) {
  const vk::PhysicalDeviceLimits &limits = facts.properties.limits;
  uint64_t threads =
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  if (enabled.subgroupSizeControl)
    threads = std::min(threads, uint64_t{facts.subgroups.subgroupSize} *
                                    facts.subgroupSizes.maxComputeWorkgroupSubgroups);
  return {.storageBufferBytes =
              std::min<uint64_t>(limits.maxStorageBufferRange, facts.maxAllocationBytes),
          .sharedMemoryBytes = limits.maxComputeSharedMemorySize,
          .workgroupSize = static_cast<uint32_t>(threads),
          .workgroupCount = std::ranges::min(limits.maxComputeWorkGroupCount),
          .storageBuffers = limits.maxPerStageDescriptorStorageBuffers,
          // A combined image sampler counts against both limits.
          .sampledImages = std::min(limits.maxPerStageDescriptorSampledImages,
                                    limits.maxPerStageDescriptorSamplers),
          .storageImages = limits.maxPerStageDescriptorStorageImages,
          .imageExtent = limits.maxImageDimension2D,
          .imageLayers = limits.maxImageArrayLayers};
}

schema::TargetT getTarget(const DeviceFacts &facts, const Features &enabled) {
  schema::TargetT target;
  target.name = facts.properties.deviceName.data();
  target.backend = schema::Backend::Vulkan;
  target.family = getFamily(facts.properties);
  target.vulkanVersion = 10 + vk::apiVersionMinor(std::min(facts.apiVersion, vk::ApiVersion13));
  target.features = getTargetFeatures(facts, enabled);
  target.limits = std::make_unique<schema::LimitsT>(getLimits(facts, enabled));
  target.subgroupSize = facts.subgroups.subgroupSize;
  target.computeUnits = facts.computeUnits;
  if (enabled.cooperativeMatrix)
    target.matrixShapes = getMatrixShapes(facts);
  target.driverId = facts.driverId;
  target.driverVersion = facts.properties.driverVersion;
  if (enabled.integerDot && !facts.dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated) {
    target.prefersSignedDots = facts.dots.integerDotProduct4x8BitPackedSignedAccelerated != 0;
    target.emulatesDots = !target.prefersSignedDots;
  }
  schema::inferGeneration(target);
  return target;
}

/// Each queue costs the driver memory, and GPUs run few of them at once.
constexpr uint32_t kMaxQueues = 4;

/// Watchdogs allow a submission about two seconds. ResNet-50 touches about 100 MB and is reported
/// to take 40 ms on a phone, so this leaves room for kernels with far more arithmetic per byte.
constexpr uint64_t kMobileSubmissionBytes = 64 << 20;
constexpr uint64_t kDiscreteSubmissionBytes = 64 * kMobileSubmissionBytes;

Duration getPollingTime(const vk::PhysicalDeviceProperties &properties) {
  using namespace std::chrono_literals;
  // On an H200, waking from a blocking wait costs 80 to 230 us more than polling. After 8 ms that
  // is under 3% of the run, which is not worth a busy core.
  if (properties.deviceType == vk::PhysicalDeviceType::eDiscreteGpu)
    return 8ms;
  // An integrated GPU shares its power budget with the polling core, and a phone runs on a battery.
  schema::Family family = getFamily(properties);
  return family == schema::Family::Desktop || family == schema::Family::Software ? 3ms : 0ms;
}

std::string getPipelineIdentity(const vk::PhysicalDeviceProperties &properties) {
  return concat(properties.vendorID, " ", properties.deviceID, " ", properties.driverVersion, " ",
                sizeof(void *), " ",
                join(properties.pipelineCacheUUID, ".", [](int byte) { return byte; }));
}

} // namespace

std::optional<DeviceSetup> chooseSetup(const DeviceFacts &facts, uint32_t firstFamily) {
  auto first =
      facts.queueFamilies.begin() + std::min<size_t>(firstFamily, facts.queueFamilies.size());
  auto family = std::find_if(first, facts.queueFamilies.end(), [](const auto &candidate) {
    return static_cast<bool>(candidate.queueFlags & vk::QueueFlagBits::eCompute);
  });
  if (facts.apiVersion < vk::ApiVersion11 || family == facts.queueFamilies.end())
    return std::nullopt;

  const vk::PhysicalDeviceProperties &properties = facts.properties;
  Features features = chooseFeatures(facts);
  bool isDiscrete = properties.deviceType == vk::PhysicalDeviceType::eDiscreteGpu;
  return DeviceSetup{.extensions = getExtensions(facts, features),
                     .features = features,
                     .queueFamily = static_cast<uint32_t>(family - facts.queueFamilies.begin()),
                     .queueCount = std::min(family->queueCount, kMaxQueues),
                     .target = getTarget(facts, features),
                     .timestamps = {family->timestampValidBits, properties.limits.timestampPeriod},
                     .bufferImageGranularity = properties.limits.bufferImageGranularity,
                     .uniformAlignment = properties.limits.minUniformBufferOffsetAlignment,
                     .maxAllocationBytes = facts.maxAllocationBytes,
                     .hasUnifiedMemory = !isDiscrete,
                     .submissionBytes =
                         isDiscrete ? kDiscreteSubmissionBytes : kMobileSubmissionBytes,
                     .pollingTime = getPollingTime(properties),
                     .pipelineIdentity = getPipelineIdentity(properties),
                     .isSoftware = properties.deviceType == vk::PhysicalDeviceType::eCpu,
                     .rank = getRank(properties.deviceType),
                     .hostPointerAlignment = facts.hostPointerAlignment};
}

} // namespace pumice::vulkan
