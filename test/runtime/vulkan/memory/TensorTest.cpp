// Device tensors, and all copies among them and the host.

#include "support/Driver.h"

namespace pumice::vulkan {
namespace {

using enum DataType;
using Bytes = std::vector<uint8_t>;

constexpr Scope kTextures[] = {Scope::Texture, Scope::TextureNhwc, Scope::TextureWeight};

/// The parameter says whether memory is unified.
class Tensors : public testing::TestWithParam<bool> {
protected:
  Tensors() {
    driver.getSetup().hasUnifiedMemory = GetParam();
    device = driver.open();
  }

  /// Any bits, so NaNs with payloads and subnormals too.
  Bytes fill(Tensor &tensor) {
    Bytes bytes(tensor.getType().getBytes());
    std::ranges::generate(bytes, [&] { return (noise = noise * 1664525 + 1013904223) >> 24; });
    tensor.write({tensor.getType(), bytes.data()});
    return bytes;
  }

  static Bytes read(const Tensor &tensor) { return valuesOf<uint8_t>(tensor); }

  Driver driver;
  std::shared_ptr<Device> device;
  uint32_t noise = 1;
};

INSTANTIATE_TEST_SUITE_P(, Tensors, testing::Bool(),
                         [](const auto &info) { return info.param ? "Unified" : "Staged"; });

TEST_P(Tensors, EveryCopyKeepsEveryBit) {
  for (DataType type : {F32, F16, I32, U32, I16, U16, I8, U8})
    for (Scope from : schema::EnumValuesScope()) {
      auto source = device->createTensor({type, {3, 5, 7, 9, 4}}, from);
      Bytes bytes = fill(*source);
      EXPECT_TRUE(read(*source) == bytes) << getTypeName(type) << " in " << getScopeName(from);
      for (Scope to : schema::EnumValuesScope())
        EXPECT_TRUE(read(*source->to(to)) == bytes)
            << getTypeName(type) << " from " << getScopeName(from) << " to " << getScopeName(to);
    }
}

TEST_P(Tensors, BuffersHoldAnyTypeAndSize) {
  for (const HostType &type : {HostType{Bool, {5}}, {I64, {}}, {F16, {3}}, {F32, {0, 4}}}) {
    auto tensor = device->createTensor(type);
    Bytes bytes = fill(*tensor);
    EXPECT_EQ(read(*tensor->to(Scope::Buffer)), bytes) << type.str();
  }
}

TEST_P(Tensors, LargeOnesPassThroughBoundedStaging) {
  for (Scope scope : {Scope::Buffer, Scope::Texture}) {
    auto tensor = device->createTensor({F32, {3, 313, 601, 4}}, scope);
    Bytes bytes = fill(*tensor);
    EXPECT_TRUE(read(*tensor) == bytes);
  }
  EXPECT_EQ(device->countAllocatedBytes(), 2 * Adapter::kStagingBytes);
}

TEST_P(Tensors, OnlyUnifiedBuffersSkipStaging) {
  auto tensor = device->createTensor({F32, {7}});
  fill(*tensor);
  read(*tensor);
  EXPECT_EQ(driver.count("vkQueueSubmit"), GetParam() ? 0U : 2U);
}

TEST_P(Tensors, AFreshImageGetsALayoutBeforeAnyCopy) {
  for (Scope scope : kTextures) {
    EXPECT_NO_THROW(read(*device->createTensor({F16, {3, 4}}, scope)));
    EXPECT_NO_THROW(read(*device->createTensor({F16, {3, 4}}, scope)->to(Scope::Buffer)));
  }
}

TEST_P(Tensors, AWriteComesAfterEarlierCopies) {
  auto source = device->createTensor({U8, {1 << 20}});
  Bytes before = fill(*source);
  auto copy = source->to(Scope::Buffer);
  fill(*source);
  EXPECT_TRUE(read(*copy) == before);
}

TEST_P(Tensors, ADroppedSourceLivesUntilItsCopyIsDone) {
  auto source = device->createTensor({F32, {5, 4}}, Scope::Texture);
  Bytes bytes = fill(*source);
  driver.fail("vkGetFenceStatus", VK_NOT_READY);
  auto copy = source->to(Scope::Buffer);
  source.reset();
  device->createTensor({});
  EXPECT_EQ(driver.count("vkDestroyImage"), 0U);
  driver.reset();
  EXPECT_EQ(read(*copy), bytes);
  EXPECT_EQ(driver.count("vkDestroyImage"), 1U);
}

TEST_P(Tensors, CopyBetweenDevicesAndOutliveThem) {
  auto source = openDevice("vulkan")->createTensor({I16, {3, 4}}, Scope::Texture);
  auto copy = std::exchange(device, nullptr)->createTensor(source->getType());
  Bytes bytes = fill(*source);
  copy->copyFrom(*source);
  EXPECT_EQ(read(*copy), bytes);
}

TEST_P(Tensors, AliasesOfOneLayoutShareTheirContents) {
  auto buffer = device->createTensor({F32, {8}});
  auto front = buffer->alias({U8, {5}}, Scope::Buffer);
  Bytes bytes = fill(*buffer);
  buffer.reset();
  EXPECT_EQ(read(*front), Bytes(bytes.begin(), bytes.begin() + 5));

  auto image = device->createTensor({F16, {2, 3, 5, 7, 4}}, Scope::Texture);
  bytes = fill(*image->alias({F16, {6, 5, 7, 4}}, Scope::Texture));
  EXPECT_EQ(read(*image), bytes);
}

TEST_P(Tensors, AliasesInAllScopesTakeTurnsOnOneMemory) {
  auto memory = device->createTensor({U8, {1 << 20}});
  HostType type{F16, {2, 3, 5, 7, 4}};
  auto last = memory->alias(type, Scope::Buffer);
  Bytes bytes = fill(*last);
  for (Scope scope : kTextures) {
    uint64_t before = device->countAllocatedBytes();
    auto next = memory->alias(type, scope);
    EXPECT_LE(device->countAllocatedBytes(), before);
    next->copyFrom(*last);
    EXPECT_EQ(read(*next), bytes);
    last = next;
  }
}

TEST_P(Tensors, AnAliasTooLargeOrOfAnotherMemoryTypeIsRefused) {
  auto memory = device->createTensor({U8, {1 << 16}});
  for (Scope scope : schema::EnumValuesScope())
    EXPECT_THAT(([&] { memory->alias({F32, {99, 99, 4}}, scope); }), fails(BadInput, "has 65536"));

  driver.wrap<PFN_vkGetImageMemoryRequirements>(
      "vkGetImageMemoryRequirements",
      [](auto real, VkDevice device, VkImage image, VkMemoryRequirements *needs) {
        real(device, image, needs);
        needs->memoryTypeBits = 1U << 31;
      });
  EXPECT_THAT(([&] { memory->alias({F32, {4}}, Scope::Texture); }),
              fails(Unsupported, "memory type"));
}

TEST_P(Tensors, WhatTheDeviceCannotHoldIsRefused) {
  auto creating = [&](const HostType &type, Scope scope) {
    return [=, this] { device->createTensor(type, scope); };
  };
  EXPECT_THAT(creating({U8, {1LL << 50}}, Scope::Buffer), fails(OutOfMemory, "largest"));
  EXPECT_THAT(creating({U8, {1 << 20, 4}}, Scope::Texture), fails(Unsupported, "not 1048576 x 1"));
  EXPECT_THAT(creating({U8, {(1LL << 32) + 1, 4}}, Scope::Texture), fails(Unsupported, "at most"));
  driver.fail("vkGetPhysicalDeviceImageFormatProperties", VK_ERROR_FORMAT_NOT_SUPPORTED);
  EXPECT_THAT(creating({I8, {4}}, Scope::Texture), fails(Unsupported, "no images of int8"));
}

} // namespace
} // namespace pumice::vulkan
