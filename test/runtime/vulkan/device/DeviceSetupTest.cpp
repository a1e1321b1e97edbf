#include "vulkan/device/DeviceSetup.h"

#include "support/Testing.h"

namespace pumice::vulkan {
namespace {

using enum schema::Feature;
using Component = vk::ComponentTypeKHR;
using testing::Contains;
using testing::Not;
using testing::StrEq;

constexpr auto kCompute = vk::ShaderStageFlagBits::eCompute;

vk::CooperativeMatrixPropertiesKHR makeMatrix(Component operand, Component sum) {
  return {.MSize = 16,
          .NSize = 8,
          .KSize = 32,
          .AType = operand,
          .BType = operand,
          .CType = sum,
          .ResultType = sum,
          .scope = vk::ScopeKHR::eSubgroup};
}

/// A GPU that has everything.
DeviceFacts makeFacts() {
  using enum vk::SubgroupFeatureFlagBits;
  return {.apiVersion = vk::ApiVersion14,
          .queueFamilies = {{.queueFlags = vk::QueueFlagBits::eTransfer},
                            {.queueFlags = vk::QueueFlagBits::eCompute, .timestampValidBits = 48}},
          .features = {true, true, true, true},
          .computeUnits = 132,
          .subgroups = {.subgroupSize = 32,
                        .supportedStages = kCompute,
                        .supportedOperations =
                            eBasic | eVote | vk::SubgroupFeatureFlagBits::eArithmetic},
          .subgroupSizes = {.minSubgroupSize = 32,
                            .maxSubgroupSize = 32,
                            .maxComputeWorkgroupSubgroups = 16,
                            .requiredSubgroupSizeStages = kCompute},
          .matrixStages = kCompute,
          .matrices = {makeMatrix(Component::eFloat16, Component::eFloat32)}};
}

DeviceSetup chooseAfter(const std::function<void(DeviceFacts &)> &change) {
  DeviceFacts facts = makeFacts();
  change(facts);
  return chooseSetup(facts).value();
}

TEST(DeviceSetup, OffersAllThatItEnables) {
  DeviceSetup setup = chooseSetup(makeFacts()).value();
  EXPECT_THAT(setup.target.features, ElementsAre(Float16, MemoryModel, CooperativeMatrix,
                                                 SubgroupArithmetic, FixedSubgroupSize));
  EXPECT_THAT(setup.extensions, ElementsAre(StrEq("VK_KHR_cooperative_matrix")));
  EXPECT_EQ(setup.target.vulkanVersion, 13U);
  EXPECT_EQ(setup.target.subgroupSize, 32U);
  EXPECT_EQ(setup.target.computeUnits, 132U);
  EXPECT_EQ(setup.queueFamily, 1U);
  EXPECT_EQ(setup.timestamps.validBits, 48U);
}

TEST(DeviceSetup, OlderVersionsUseExtensions) {
  DeviceSetup setup = chooseAfter([](auto &facts) { facts.apiVersion = vk::ApiVersion11 + 128; });
  EXPECT_EQ(setup.target.vulkanVersion, 11U);
  EXPECT_THAT(setup.extensions,
              ElementsAre(StrEq("VK_KHR_shader_float16_int8"), StrEq("VK_KHR_vulkan_memory_model"),
                          StrEq("VK_EXT_subgroup_size_control"),
                          StrEq("VK_KHR_cooperative_matrix")));
  EXPECT_THAT(
      chooseAfter([](auto &facts) { facts.apiVersion = vk::ApiVersion12; }).extensions,
      ElementsAre(StrEq("VK_EXT_subgroup_size_control"), StrEq("VK_KHR_cooperative_matrix")));
}

TEST(DeviceSetup, DotProductsAreAnExtensionBeforeVulkan13) {
  for (uint32_t version : {vk::ApiVersion12, vk::ApiVersion13}) {
    DeviceSetup setup = chooseAfter([&](DeviceFacts &facts) {
      facts.apiVersion = version;
      facts.features = {.integerDot = true};
    });
    EXPECT_THAT(setup.target.features, Contains(IntegerDot));
    EXPECT_EQ(setup.extensions.size(), version == vk::ApiVersion12 ? 1U : 0U);
  }
}

TEST(DeviceSetup, SpecialFloatsAreAnExtensionBeforeVulkan12) {
  auto chooseFor = [](uint32_t version) {
    return chooseAfter([&](DeviceFacts &facts) {
      facts.apiVersion = version;
      facts.features = {.specialFloats = true};
    });
  };
  DeviceSetup older = chooseFor(vk::ApiVersion11), newer = chooseFor(vk::ApiVersion12);
  EXPECT_THAT(older.target.features, Contains(SpecialFloats));
  EXPECT_THAT(older.extensions, ElementsAre(StrEq("VK_KHR_shader_float_controls")));
  EXPECT_THAT(newer.target.features, Contains(SpecialFloats));
  EXPECT_THAT(newer.extensions, IsEmpty());
}

TEST(DeviceSetup, ABareDeviceGetsNothing) {
  DeviceSetup setup = chooseAfter([](DeviceFacts &facts) {
    facts.apiVersion = vk::ApiVersion11;
    facts.features = {};
    facts.subgroups.supportedOperations = vk::SubgroupFeatureFlagBits::eBasic;
  });
  EXPECT_THAT(setup.extensions, IsEmpty());
  EXPECT_THAT(setup.target.features, IsEmpty());
}

TEST(DeviceSetup, NeedsVulkan11AndAComputeQueue) {
  DeviceFacts old = makeFacts(), copier = makeFacts();
  old.apiVersion = vk::ApiVersion10;
  copier.queueFamilies.pop_back();
  EXPECT_FALSE(chooseSetup(old));
  EXPECT_FALSE(chooseSetup(copier));
}

TEST(DeviceSetup, MatricesNeedAllThatTheirKernelsUse) {
  for (auto remove : std::initializer_list<void (*)(DeviceFacts &)>{
           [](auto &facts) { facts.features.float16 = false; },
           [](auto &facts) { facts.features.memoryModel = false; },
           [](auto &facts) { facts.subgroupSizes.requiredSubgroupSizeStages = {}; },
           [](auto &facts) { facts.subgroupSizes.maxSubgroupSize = 16; },
           [](auto &facts) { facts.matrixStages = vk::ShaderStageFlagBits::eFragment; },
           [](auto &facts) { facts.matrices.clear(); }}) {
    DeviceSetup setup = chooseAfter(remove);
    EXPECT_FALSE(setup.features.cooperativeMatrix);
    EXPECT_THAT(setup.extensions, IsEmpty());
    EXPECT_THAT(setup.target.features, Not(Contains(CooperativeMatrix)));
    EXPECT_THAT(setup.target.matrixShapes, IsEmpty());
  }
}

TEST(DeviceSetup, ListsOnlyPlainSubgroupMatricesOfFloats) {
  DeviceSetup setup = chooseAfter([](DeviceFacts &facts) {
    facts.matrices.resize(5, facts.matrices[0]);
    facts.matrices[0].scope = vk::ScopeKHR::eWorkgroup;
    facts.matrices[1].saturatingAccumulation = true;
    facts.matrices[2].BType = Component::eFloat32;
    facts.matrices[3].ResultType = Component::eFloat16;
    facts.matrices.push_back(makeMatrix(Component::eSint8, Component::eSint32));
    facts.matrices.push_back(makeMatrix(Component::eBfloat16, Component::eFloat32));
  });
  schema::MatrixShapeT expected{.m = 16, .n = 8, .k = 32, .operand = DataType::F16};
  EXPECT_THAT(setup.target.matrixShapes, ElementsAre(testing::Pointee(expected)));
}

TEST(DeviceSetup, TakesTheTighterOfRelatedLimits) {
  DeviceSetup setup = chooseAfter([](DeviceFacts &facts) {
    vk::PhysicalDeviceLimits &limits = facts.properties.limits;
    limits.maxStorageBufferRange = UINT32_MAX;
    facts.maxAllocationBytes = 1 << 30;
    limits.maxComputeWorkGroupInvocations = limits.maxComputeWorkGroupSize[0] = 1024;
    limits.maxComputeWorkGroupCount = std::array<uint32_t, 3>{INT32_MAX, 65535, 70000};
    limits.maxPerStageDescriptorSampledImages = 128;
    limits.maxPerStageDescriptorSamplers = 16;
  });
  EXPECT_EQ(*setup.target.limits, (schema::LimitsT{.storageBufferBytes = 1 << 30,
                                                   .workgroupSize = 16 * 32,
                                                   .workgroupCount = 65535,
                                                   .sampledImages = 16}));
}

TEST(DeviceSetup, TheVendorGivesTheFamily) {
  auto getFamily = [](uint32_t vendor) {
    return chooseAfter([&](auto &facts) { facts.properties.vendorID = vendor; }).target.family;
  };
  EXPECT_EQ(getFamily(0x5143), schema::Family::Adreno);
  EXPECT_EQ(getFamily(0x13b5), schema::Family::Mali);
  for (uint32_t desktop : {0x10de, 0x1002, 0x8086})
    EXPECT_EQ(getFamily(desktop), schema::Family::Desktop) << desktop;
  // PowerVR, Xclipse, Apple and Maleoon are portable, until a family is appended for one of them.
  for (uint32_t phone : {0x1010, 0x144d, 0x106b, 0x19e5})
    EXPECT_TRUE(getFamily(phone) == schema::Family::Portable ||
                getFamily(phone) > schema::Family::Software)
        << phone;
  // These vendors have no family, though the digits of most overlap those of NVIDIA's id.
  for (uint32_t other : {0x0, 0x10, 0xde, 0x10de0, 0x110de})
    EXPECT_EQ(getFamily(other), schema::Family::Portable) << other;
  auto onCard = [](auto &facts) {
    facts.properties.deviceType = vk::PhysicalDeviceType::eDiscreteGpu;
  };
  EXPECT_EQ(chooseAfter(onCard).target.family, schema::Family::Desktop);
  auto onProcessor = [](auto &facts) {
    facts.properties.deviceType = vk::PhysicalDeviceType::eCpu;
  };
  EXPECT_EQ(chooseAfter(onProcessor).target.family, schema::Family::Software);
}

TEST(DeviceSetup, AnAdrenosNameGivesItsGeneration) {
  DeviceSetup setup = chooseAfter([](DeviceFacts &facts) {
    facts.properties.vendorID = 0x5143;
    std::ranges::copy("Adreno (TM) 750", facts.properties.deviceName.begin());
  });
  EXPECT_EQ(setup.target.generation, 7);
}

TEST(DeviceSetup, OnlyAPhoneNeverPolls) {
  using enum vk::PhysicalDeviceType;
  auto polls = [](uint32_t vendor, vk::PhysicalDeviceType type) {
    DeviceSetup setup = chooseAfter([&](DeviceFacts &facts) {
      facts.properties.vendorID = vendor;
      facts.properties.deviceType = type;
    });
    return setup.pollingTime > Duration();
  };
  EXPECT_TRUE(polls(0x10de, eDiscreteGpu));
  EXPECT_TRUE(polls(0x8086, eIntegratedGpu));
  for (uint32_t phone : {0x5143, 0x13b5, 0x1010})
    EXPECT_FALSE(polls(phone, eIntegratedGpu)) << phone;
}

TEST(DeviceSetup, NamesTheDriver) {
  DeviceSetup setup = chooseAfter([](DeviceFacts &facts) {
    facts.driverId = VK_DRIVER_ID_MESA_TURNIP;
    facts.properties.driverVersion = 77;
  });
  EXPECT_EQ(setup.target.driverId, 18U);
  EXPECT_EQ(setup.target.driverVersion, 77U);
}

TEST(DeviceSetup, NotesWhichDotsAreAccelerated) {
  auto prefersAndEmulates = [](bool isSignedFast, bool isMixedFast) {
    DeviceSetup setup = chooseAfter([&](DeviceFacts &facts) {
      facts.features.integerDot = true;
      facts.dots.integerDotProduct4x8BitPackedSignedAccelerated = isSignedFast;
      facts.dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated = isMixedFast;
    });
    return std::pair(setup.target.prefersSignedDots, setup.target.emulatesDots);
  };
  EXPECT_EQ(prefersAndEmulates(true, false), std::pair(true, false));
  EXPECT_EQ(prefersAndEmulates(true, true), std::pair(false, false));
  EXPECT_EQ(prefersAndEmulates(false, true), std::pair(false, false));
  EXPECT_EQ(prefersAndEmulates(false, false), std::pair(false, true));
}

TEST(DeviceSetup, EnablesThePortabilitySubsetWhereThereIsOne) {
  EXPECT_THAT(chooseAfter([](auto &facts) { facts.isPortabilitySubset = true; }).extensions,
              Contains(StrEq("VK_KHR_portability_subset")));
}

TEST(DeviceSetup, DiscreteComesBeforeIntegratedBeforeSoftware) {
  using enum vk::PhysicalDeviceType;
  auto choose = [](vk::PhysicalDeviceType type) {
    return chooseAfter([&](auto &facts) { facts.properties.deviceType = type; });
  };
  EXPECT_LT(choose(eDiscreteGpu).rank, choose(eIntegratedGpu).rank);
  EXPECT_LT(choose(eIntegratedGpu).rank, choose(eCpu).rank);
  EXPECT_TRUE(choose(eCpu).isSoftware);
  EXPECT_FALSE(choose(eIntegratedGpu).isSoftware);
}

TEST(DeviceSetup, APhoneHasUnifiedMemoryAndShorterSubmissions) {
  auto chooseFor = [](vk::PhysicalDeviceType type) {
    return chooseAfter([&](DeviceFacts &facts) { facts.properties.deviceType = type; });
  };
  DeviceSetup phone = chooseFor(vk::PhysicalDeviceType::eIntegratedGpu);
  DeviceSetup desktop = chooseFor(vk::PhysicalDeviceType::eDiscreteGpu);
  EXPECT_TRUE(phone.hasUnifiedMemory);
  EXPECT_FALSE(desktop.hasUnifiedMemory);
  EXPECT_LT(phone.submissionBytes, desktop.submissionBytes);
}

TEST(DeviceSetup, FollowsTheDriversQueuesAlignmentAndVersion) {
  DeviceSetup setup = chooseAfter([](DeviceFacts &facts) {
    facts.queueFamilies[1].queueCount = 16;
    facts.properties.limits.minUniformBufferOffsetAlignment = 256;
    facts.properties.driverVersion = 2;
  });
  EXPECT_EQ(setup.queueCount, 4U);
  EXPECT_EQ(setup.uniformAlignment, 256U);
  EXPECT_NE(setup.pipelineIdentity, chooseSetup(makeFacts())->pipelineIdentity);
}

} // namespace
} // namespace pumice::vulkan
