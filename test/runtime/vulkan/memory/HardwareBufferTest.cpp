// No driver here knows hardware buffers. The interposer checks each call against the valid-usage
// rules of VK_ANDROID_external_memory_android_hardware_buffer, and then passes on an ordinary image
// or buffer in its place.

#include "vulkan/memory/HardwareBuffer.h"

#include "core/api/Binding.h"
#include "support/Driver.h"
#include "vulkan/device/Context.h"
#include "vulkan/memory/Buffer.h"
#include "vulkan/memory/Image.h"

struct AHardwareBuffer {
  pumice::vulkan::HardwareBufferDescription description;
};

extern "C" __attribute__((visibility("default"))) void
// NOLINTNEXTLINE(readability-identifier-naming): the name is Android's
AHardwareBuffer_describe(const AHardwareBuffer *buffer,
                         pumice::vulkan::HardwareBufferDescription *description) {
  *description = buffer->description;
}

namespace pumice::vulkan {
namespace {

using Description = HardwareBufferDescription;
using Bytes = std::vector<uint8_t>;

constexpr uint32_t kRgba = 1, kYuv = 0x23;
constexpr uint64_t kExternalFormat = 506, kAllocationBytes = 1 << 16;
constexpr auto kHandleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_ANDROID_HARDWARE_BUFFER_BIT_ANDROID;
constexpr VkFormat kPlanes = VK_FORMAT_G8_B8R8_2PLANE_420_UNORM;

template <typename T>
const T *find(const void *chain, VkStructureType type) {
  for (const auto *link = static_cast<const VkBaseInStructure *>(chain); link; link = link->pNext)
    if (link->sType == type)
      return reinterpret_cast<const T *>(link);
  return nullptr;
}

uint64_t findExternalFormat(const void *chain) {
  const auto *external =
      find<VkExternalFormatANDROID>(chain, VK_STRUCTURE_TYPE_EXTERNAL_FORMAT_ANDROID);
  return external ? external->externalFormat : 0;
}

class HardwareBuffers : public testing::Test {
protected:
  HardwareBuffers() {
    driver.getSetup().extensions.push_back(kHardwareBuffers);
    driver.wrap<PFN_vkCreateDevice>("vkCreateDevice",
                                    [](auto real, auto gpu, const auto *given, auto... rest) {
                                      VkDeviceCreateInfo info = *given;
                                      --info.enabledExtensionCount;
                                      return real(gpu, &info, rest...);
                                    });
    device = driver.open();
    standInForProperties();
    standInForImages();
    standInForMemory();
  }

  void standInForProperties() {
    driver.wrap<PFN_vkGetAndroidHardwareBufferPropertiesANDROID>(
        "vkGetAndroidHardwareBufferPropertiesANDROID",
        [](auto, auto, const AHardwareBuffer *asked, auto *properties) {
          properties->allocationSize = kAllocationBytes;
          properties->memoryTypeBits = 1;
          if (auto *format = static_cast<VkAndroidHardwareBufferFormatPropertiesANDROID *>(
                  properties->pNext)) {
            format->format =
                asked->description.format == kRgba ? VK_FORMAT_R8G8B8A8_UNORM : VK_FORMAT_UNDEFINED;
            format->externalFormat = kExternalFormat;
            format->suggestedYcbcrModel = VK_SAMPLER_YCBCR_MODEL_CONVERSION_YCBCR_601;
            format->suggestedXChromaOffset = format->suggestedYChromaOffset =
                VK_CHROMA_LOCATION_COSITED_EVEN;
          }
          return VK_SUCCESS;
        });
    driver.wrap<PFN_vkGetPhysicalDeviceExternalBufferProperties>(
        "vkGetPhysicalDeviceExternalBufferProperties",
        [](auto, auto, const auto *info, auto *properties) {
          EXPECT_EQ(info->handleType, kHandleType);
          properties->externalMemoryProperties.externalMemoryFeatures =
              VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT;
        });
  }

  void standInForImages() {
    driver.wrap<PFN_vkCreateImage>("vkCreateImage", [this](auto real, auto owner, const auto *given,
                                                           auto callbacks, VkImage *made) {
      VkImageCreateInfo info = *given;
      const auto *external = find<VkExternalMemoryImageCreateInfo>(
          info.pNext, VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO);
      if (!external)
        return real(owner, given, callbacks, made);
      EXPECT_EQ(external->handleTypes, kHandleType);
      EXPECT_EQ(info.imageType, VK_IMAGE_TYPE_2D);
      EXPECT_EQ(info.initialLayout, VK_IMAGE_LAYOUT_UNDEFINED);
      EXPECT_EQ(std::tuple(info.extent.width, info.extent.height, info.arrayLayers, info.mipLevels),
                std::tuple(buffer.description.width, buffer.description.height, 1U, 1U));
      // An image has a format or an external one, and with the second it can only be sampled.
      EXPECT_EQ(findExternalFormat(info.pNext),
                info.format == VK_FORMAT_UNDEFINED ? kExternalFormat : 0);
      EXPECT_EQ(info.usage, VK_IMAGE_USAGE_SAMPLED_BIT);
      EXPECT_EQ(info.tiling, VK_IMAGE_TILING_OPTIMAL);
      EXPECT_EQ(info.flags, 0U);
      info.pNext = nullptr;
      info.format = info.format == VK_FORMAT_UNDEFINED ? kPlanes : info.format;
      info.usage |= VK_IMAGE_USAGE_TRANSFER_DST_BIT;
      VkResult result = real(owner, &info, callbacks, made);
      image = *made;
      return result;
    });
    driver.wrap<PFN_vkGetImageMemoryRequirements>(
        "vkGetImageMemoryRequirements", [this](auto real, auto owner, VkImage asked, auto needs) {
          EXPECT_NE(asked, image) << "it has no requirements before it is bound";
          real(owner, asked, needs);
        });
    driver.wrap<PFN_vkCreateSamplerYcbcrConversion>(
        "vkCreateSamplerYcbcrConversion",
        [](auto real, auto owner, const auto *given, auto... rest) {
          VkSamplerYcbcrConversionCreateInfo info = *given;
          EXPECT_EQ(findExternalFormat(info.pNext), kExternalFormat);
          EXPECT_EQ(std::exchange(info.format, kPlanes), VK_FORMAT_UNDEFINED);
          info.pNext = nullptr;
          return real(owner, &info, rest...);
        });
    // The validation layer checks the sampler and the view against that conversion.
    driver.wrap<PFN_vkCreateImageView>(
        "vkCreateImageView", [](auto real, auto owner, const auto *given, auto... rest) {
          VkImageViewCreateInfo info = *given;
          info.format = info.format == VK_FORMAT_UNDEFINED ? kPlanes : info.format;
          return real(owner, &info, rest...);
        });
  }

  void standInForMemory() {
    driver.wrap<PFN_vkCreateBuffer>("vkCreateBuffer", [](auto real, auto owner, const auto *given,
                                                         auto... rest) {
      VkBufferCreateInfo info = *given;
      if (const auto *external = static_cast<const VkExternalMemoryBufferCreateInfo *>(info.pNext))
        EXPECT_EQ(external->handleTypes, kHandleType);
      info.pNext = nullptr;
      return real(owner, &info, rest...);
    });
    driver.wrap<PFN_vkAllocateMemory>(
        "vkAllocateMemory", [this](auto real, auto owner, const auto *given, auto... rest) {
          VkMemoryAllocateInfo info = *given;
          if (const auto *import = find<VkImportAndroidHardwareBufferInfoANDROID>(
                  info.pNext, VK_STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID)) {
            ++imports;
            EXPECT_EQ(import->buffer, &buffer);
            EXPECT_EQ(std::pair(info.allocationSize, info.memoryTypeIndex),
                      std::pair(kAllocationBytes, 0U));
            // Only a BLOB can do without a dedicated image.
            const auto *dedicated = find<VkMemoryDedicatedAllocateInfo>(
                info.pNext, VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO);
            EXPECT_EQ(dedicated ? dedicated->image : VK_NULL_HANDLE, image);
            info.pNext = nullptr;
          }
          return real(owner, &info, rest...);
        });
  }

  std::shared_ptr<Tensor> import(Description description, HostType type) {
    buffer.description = description;
    return importTensor(*device, std::move(type),
                        {.kind = ForeignMemory::Kind::HardwareBuffer, .pointer = &buffer});
  }

  /// Does what a camera does: fills the image, and hands it over in the general layout.
  void capture(const Bytes &bytes, const std::vector<vk::BufferImageCopy> &regions) {
    std::shared_ptr<Adapter> adapter = driver.shareAdapter();
    Buffer source(*adapter, bytes.size(), Memory::Use::Upload);
    source.write(std::as_bytes(std::span(bytes)));
    Context(*adapter, adapter->acquireQueue()).submitOnce([&](const Commands &commands) {
      constexpr auto kAll = vk::PipelineStageFlagBits::eAllCommands;
      constexpr auto kWrite = vk::AccessFlagBits::eTransferWrite;
      vk::ImageMemoryBarrier barrier{.dstAccessMask = kWrite,
                                     .newLayout = Image::kLayout,
                                     .image = image,
                                     .subresourceRange = kWholeImage};
      commands.pipelineBarrier(kAll, kAll, {}, {}, {}, barrier);
      commands.copyBufferToImage(source.getHandle(), image, Image::kLayout, regions);
      barrier.setSrcAccessMask(kWrite).setOldLayout(Image::kLayout).setDstAccessMask({});
      commands.pipelineBarrier(kAll, kAll, {}, {}, {},
                               barrier.setDstQueueFamilyIndex(vk::QueueFamilyForeignEXT));
    });
  }

  static vk::BufferImageCopy describePlane(vk::ImageAspectFlagBits aspect, uint64_t offset,
                                           uint32_t width, uint32_t height) {
    return {.bufferOffset = offset,
            .imageSubresource = {aspect, 0, 0, 1},
            .imageExtent = {width, height, 1}};
  }

  Driver driver;
  std::shared_ptr<Device> device;
  AHardwareBuffer buffer{};
  VkImage image = VK_NULL_HANDLE;
  int imports = 0;
};

TEST_F(HardwareBuffers, AnExternalFormatIsSampledThroughAConversion) {
  constexpr uint32_t kWidth = 10, kHeight = 4, kPixels = kWidth * kHeight;
  auto tensor = import({kWidth, kHeight, 1, kYuv, Description::kSampledImage},
                       {DataType::U8, {kHeight, kWidth, 4}});
  for (int frame = 0; frame < 2; ++frame) {
    constexpr int kU = 100, kV = 160;
    Bytes planes(kPixels * 3 / 2);
    for (size_t index = 0; index < planes.size(); ++index)
      planes[index] = index < kPixels ? 60 + 3 * index + 7 * frame : index % 2 ? kV : kU;
    capture(planes,
            {describePlane(vk::ImageAspectFlagBits::ePlane0, 0, kWidth, kHeight),
             describePlane(vk::ImageAspectFlagBits::ePlane1, kPixels, kWidth / 2, kHeight / 2)});
    Bytes texels = valuesOf<uint8_t>(*tensor);
    for (size_t pixel = 0; pixel < kPixels; ++pixel) {
      EXPECT_NEAR(texels[4 * pixel], planes[pixel] + 1.402 * (kV - 128), 1);
      EXPECT_NEAR(texels[4 * pixel + 1],
                  planes[pixel] - 0.344136 * (kU - 128) - 0.714136 * (kV - 128), 1);
      EXPECT_NEAR(texels[4 * pixel + 2], planes[pixel] + 1.772 * (kU - 128), 1);
    }
  }
  EXPECT_EQ(imports, 1);
  EXPECT_THAT([&] { tensor->copyFrom(*tensor); }, fails(BadInput, "can only be read"));
}

TEST_F(HardwareBuffers, AnRgbaImageFeedsABoundRunAndGoesBackToItsOwner) {
  ModuleBuilder builder = makeChain(2);
  schema::PortT &port = *builder.getEntry().inputs[0];
  port.type = DataType::U8;
  port.shape = {2, 2, 4};
  auto model = device->load(builder.build());
  auto tensor = import({2, 2, 1, kRgba, Description::kSampledImage}, HostType::of(port));
  Floats x = {1.5, -2.25, 1000.125, 3e-3}, y(4);
  Bytes texels(16);
  std::memcpy(texels.data(), x.data(), texels.size());
  capture(texels, {describePlane(vk::ImageAspectFlagBits::eColor, 0, 2, 2)});

  std::vector<std::pair<uint32_t, uint32_t>> transfers;
  driver.wrap<PFN_vkCmdPipelineBarrier>(
      "vkCmdPipelineBarrier",
      [&](auto real, auto commands, auto from, auto to, auto flags, auto count, auto barriers,
          auto bufferCount, auto buffers, uint32_t imageCount, const VkImageMemoryBarrier *images) {
        if (imageCount != 0 && images->image == image) {
          EXPECT_NE(images->oldLayout, VK_IMAGE_LAYOUT_UNDEFINED);
          transfers.emplace_back(images->srcQueueFamilyIndex, images->dstQueueFamilyIndex);
        }
        real(commands, from, to, flags, count, barriers, bufferCount, buffers, imageCount, images);
      });
  Binding(*model, {{"x", tensor}}, {std::as_writable_bytes(std::span(y))}).run();
  EXPECT_THAT(y, ElementsAre(3.5, -0.25, 1002.125, testing::FloatEq(2.003)));
  EXPECT_THAT(transfers, ElementsAre(std::pair(VK_QUEUE_FAMILY_FOREIGN_EXT, 0U),
                                     std::pair(0U, VK_QUEUE_FAMILY_FOREIGN_EXT)));
  EXPECT_EQ(driver.count("vkCreateSamplerYcbcrConversion"), 0U);
}

TEST_F(HardwareBuffers, ABlobIsUsedInPlace) {
  auto model = device->load(makeChain(2).build());
  Floats x = countFrom(0, 4);
  auto y = import({16, 1, 1, Description::kBlob, Description::kDataBuffer}, viewOf(x).type);
  Binding(*model, {{"x", viewOf(x)}}, {y}).run();
  EXPECT_EQ(driver.count("vkCmdCopyBuffer"), 0U);
  EXPECT_EQ(valuesOf(*y), countFrom(2, 4));
  EXPECT_EQ(imports, 1);
}

TEST_F(HardwareBuffers, AreRefusedBeforeTheDriverSeesAWrongOne) {
  HostType type{DataType::U8, {2, 4, 4}};
  auto importing = [&](Description description) {
    return [=, this] { import(description, type); };
  };
  constexpr uint64_t kSampled = Description::kSampledImage;
  EXPECT_THAT(importing({4, 2, 1, kYuv, 0}), fails(BadInput, "GPU_SAMPLED_IMAGE"));
  EXPECT_THAT(importing({4, 2, 1, kYuv, kSampled | Description::kProtected}),
              fails(BadInput, "PROTECTED"));
  EXPECT_THAT(importing({2, 4, 1, kYuv, kSampled}), fails(BadInput, "uint8[4, 2, 4]"));
  EXPECT_THAT(importing({4, 2, 2, kYuv, kSampled}), fails(BadInput, "one layer"));
  EXPECT_THAT(importing({32, 1, 1, Description::kBlob, kSampled}),
              fails(BadInput, "GPU_DATA_BUFFER"));
  EXPECT_THAT(importing({31, 1, 1, Description::kBlob, Description::kDataBuffer}),
              fails(BadInput, "needs 32 bytes"));
  EXPECT_EQ(driver.count("vkGetAndroidHardwareBufferPropertiesANDROID"), 0U);
  driver.getSetup().features.ycbcr = false;
  EXPECT_THAT(importing({4, 2, 1, kYuv, kSampled}), fails(Unsupported, "samplerYcbcrConversion"));
  EXPECT_EQ(imports, 0);
}

} // namespace
} // namespace pumice::vulkan
