#include "vulkan/memory/HardwareBuffer.h"

#include "vulkan/memory/Barriers.h"
#include "vulkan/memory/Buffer.h"
#include "vulkan/memory/Image.h"
#include "vulkan/memory/SamplingKernel.h"

#include <dlfcn.h>

namespace pumice::vulkan {
namespace {

using enum Error::Kind;
using Description = HardwareBufferDescription;

constexpr auto kHandleType = static_cast<vk::ExternalMemoryHandleTypeFlagBits>(
    VK_EXTERNAL_MEMORY_HANDLE_TYPE_ANDROID_HARDWARE_BUFFER_BIT_ANDROID);

/// What the driver says about a hardware buffer.
struct Properties {
  uint64_t bytes;
  uint32_t memoryTypes;
  VkAndroidHardwareBufferFormatPropertiesANDROID format;
};

Properties queryProperties(const vk::raii::Device &device, const AHardwareBuffer *buffer,
                           bool isImage) {
  constexpr const char *kName = "vkGetAndroidHardwareBufferPropertiesANDROID";
  auto query =
      reinterpret_cast<PFN_vkGetAndroidHardwareBufferPropertiesANDROID>(device.getProcAddr(kName));
  VkAndroidHardwareBufferFormatPropertiesANDROID format{
      .sType = VK_STRUCTURE_TYPE_ANDROID_HARDWARE_BUFFER_FORMAT_PROPERTIES_ANDROID};
  VkAndroidHardwareBufferPropertiesANDROID properties{
      .sType = VK_STRUCTURE_TYPE_ANDROID_HARDWARE_BUFFER_PROPERTIES_ANDROID,
      .pNext = isImage ? &format : nullptr};
  check(query(*device, buffer, &properties), kName);
  return {properties.allocationSize, properties.memoryTypeBits, format};
}

/// A hardware buffer's image, and the dispatch that samples it into `texels`.
class SampledImage final : public Import {
public:
  SampledImage(const Adapter &adapter, vk::Extent2D extent, const Properties &properties,
               const VkImportAndroidHardwareBufferInfoANDROID &info)
      : device(adapter.getDevice()), extent(extent),
        texels(adapter, uint64_t{4} * extent.width * extent.height, Memory::Use::Device) {
    buffer = texels.getHandle();
    bytes = uint64_t{4} * extent.width * extent.height;
    isReadOnly = true;
    owner = vk::QueueFamilyForeignEXT;
    family = adapter.getSetup().queueFamily;

    // Any format can be treated as an external one. Plain RGBA needs no conversion, though.
    bool isPlain = properties.format.format == VK_FORMAT_R8G8B8A8_UNORM;
    if (!isPlain && !adapter.getSetup().features.ycbcr)
      fail(Unsupported, "the hardware buffer's format needs the feature samplerYcbcrConversion, "
                        "which the device lacks\n  enable it, or ask for RGBA_8888 frames");
    vk::Format format = isPlain ? vk::Format::eR8G8B8A8Unorm : vk::Format::eUndefined;
    VkExternalFormatANDROID external{.sType = VK_STRUCTURE_TYPE_EXTERNAL_FORMAT_ANDROID,
                                     .externalFormat =
                                         isPlain ? 0 : properties.format.externalFormat};
    createImage(format, external, properties, info);
    if (!isPlain)
      createConversion(external, properties.format);
    createSamplerAndView(format);
    createPipeline();
    createDescriptorSet();
  }

  void recordAcquire(const Commands &commands) const override {
    constexpr auto kCompute = vk::PipelineBindPoint::eCompute;
    recordBarrier(commands, kKernels | kCopies, kKernels);
    commands.pipelineBarrier(vk::PipelineStageFlagBits::eAllCommands, kKernels.stages, {}, {}, {},
                             describeTransfer(owner, family).setDstAccessMask(kKernels.reads));
    commands.bindPipeline(kCompute, pipeline);
    commands.bindDescriptorSets(kCompute, pipelineLayout, 0, set, {});
    commands.dispatch(alignUp(extent.width, kSamplingTile) / kSamplingTile,
                      alignUp(extent.height, kSamplingTile) / kSamplingTile, 1);
    recordBarrier(commands, kKernels, kKernels | kCopies);
  }

  void recordRelease(const Commands &commands) const override {
    commands.pipelineBarrier(kKernels.stages, vk::PipelineStageFlagBits::eAllCommands, {}, {}, {},
                             describeTransfer(family, owner));
  }

private:
  /// A transition from the undefined layout could discard the frame, so there is none.
  vk::ImageMemoryBarrier describeTransfer(uint32_t from, uint32_t to) const {
    return {.oldLayout = Image::kLayout,
            .newLayout = Image::kLayout,
            .srcQueueFamilyIndex = from,
            .dstQueueFamilyIndex = to,
            .image = source,
            .subresourceRange = kWholeImage};
  }

  void createImage(vk::Format format, const VkExternalFormatANDROID &external,
                   const Properties &properties,
                   const VkImportAndroidHardwareBufferInfoANDROID &info) {
    vk::ExternalMemoryImageCreateInfo handles{.pNext = &external, .handleTypes = kHandleType};
    source = device.createImage({.pNext = &handles,
                                 .imageType = vk::ImageType::e2D,
                                 .format = format,
                                 .extent = {extent.width, extent.height, 1},
                                 .mipLevels = 1,
                                 .arrayLayers = 1,
                                 .tiling = vk::ImageTiling::eOptimal,
                                 .usage = vk::ImageUsageFlagBits::eSampled});
    // Such an image needs a dedicated allocation, and has no requirements until it is bound.
    vk::MemoryDedicatedAllocateInfo dedicated{.pNext = &info, .image = source};
    memory = device.allocateMemory(
        {.pNext = &dedicated,
         .allocationSize = properties.bytes,
         .memoryTypeIndex = static_cast<uint32_t>(std::countr_zero(properties.memoryTypes))});
    source.bindMemory(memory, 0);
  }

  void createConversion(const VkExternalFormatANDROID &external,
                        const VkAndroidHardwareBufferFormatPropertiesANDROID &suggested) {
    vk::SamplerYcbcrConversionCreateInfo info{
        .pNext = &external,
        .ycbcrModel = static_cast<vk::SamplerYcbcrModelConversion>(suggested.suggestedYcbcrModel),
        .ycbcrRange = static_cast<vk::SamplerYcbcrRange>(suggested.suggestedYcbcrRange),
        .components =
            std::bit_cast<vk::ComponentMapping>(suggested.samplerYcbcrConversionComponents),
        .xChromaOffset = static_cast<vk::ChromaLocation>(suggested.suggestedXChromaOffset),
        .yChromaOffset = static_cast<vk::ChromaLocation>(suggested.suggestedYChromaOffset),
        .chromaFilter = vk::Filter::eNearest};
    conversion = device.createSamplerYcbcrConversion(info);
  }

  void createSamplerAndView(vk::Format format) {
    constexpr auto kClamp = vk::SamplerAddressMode::eClampToEdge;
    vk::SamplerYcbcrConversionInfo converting{.conversion = conversion};
    const void *chain = *conversion ? &converting : nullptr;
    sampler = device.createSampler(
        {.pNext = chain, .addressModeU = kClamp, .addressModeV = kClamp, .addressModeW = kClamp});
    view = device.createImageView({.pNext = chain,
                                   .image = source,
                                   .viewType = vk::ImageViewType::e2D,
                                   .format = format,
                                   .subresourceRange = kWholeImage});
  }

  void createPipeline() {
    constexpr auto kStage = vk::ShaderStageFlagBits::eCompute;
    // A sampler with a conversion must be immutable.
    std::array<vk::DescriptorSetLayoutBinding, 2> bindings = {
        {{0, vk::DescriptorType::eCombinedImageSampler, 1, kStage, &*sampler},
         {1, vk::DescriptorType::eStorageBuffer, 1, kStage}}};
    setLayout =
        device.createDescriptorSetLayout(vk::DescriptorSetLayoutCreateInfo().setBindings(bindings));
    pipelineLayout =
        device.createPipelineLayout(vk::PipelineLayoutCreateInfo().setSetLayouts(*setLayout));
    vk::raii::ShaderModule shader(device,
                                  {.codeSize = sizeof(kSamplingKernel), .pCode = kSamplingKernel});
    std::array<vk::SpecializationMapEntry, 2> entries = {{{0, 0, 4}, {1, 4, 4}}};
    vk::SpecializationInfo sizes{entries.size(), entries.data(), sizeof(extent), &extent};
    pipeline = device.createComputePipeline(nullptr, {.stage = {.stage = kStage,
                                                                .module = shader,
                                                                .pName = "main",
                                                                .pSpecializationInfo = &sizes},
                                                      .layout = pipelineLayout});
  }

  void createDescriptorSet() {
    // A driver may spend a descriptor on each plane, and an external format does not say how many
    // it has.
    constexpr uint32_t kMostPlanes = 4;
    std::array<vk::DescriptorPoolSize, 2> shares = {
        {{vk::DescriptorType::eCombinedImageSampler, kMostPlanes},
         {vk::DescriptorType::eStorageBuffer, 1}}};
    pool = device.createDescriptorPool(
        vk::DescriptorPoolCreateInfo{.maxSets = 1}.setPoolSizes(shares));
    vk::DescriptorSetAllocateInfo info{.descriptorPool = pool};
    set = device.allocateDescriptorSets(info.setSetLayouts(*setLayout)).front().release();
    vk::DescriptorImageInfo from{.imageView = view, .imageLayout = Image::kLayout};
    vk::DescriptorBufferInfo to{buffer, 0, vk::WholeSize};
    device.updateDescriptorSets(
        {vk::WriteDescriptorSet{.dstSet = set, .descriptorType = shares[0].type}.setImageInfo(from),
         vk::WriteDescriptorSet{.dstSet = set, .dstBinding = 1, .descriptorType = shares[1].type}
             .setBufferInfo(to)},
        {});
  }

  const vk::raii::Device &device;
  vk::Extent2D extent;
  Buffer texels;
  vk::raii::Image source = nullptr;
  vk::raii::SamplerYcbcrConversion conversion = nullptr;
  vk::raii::Sampler sampler = nullptr;
  vk::raii::ImageView view = nullptr;
  vk::raii::DescriptorSetLayout setLayout = nullptr;
  vk::raii::PipelineLayout pipelineLayout = nullptr;
  vk::raii::Pipeline pipeline = nullptr;
  vk::raii::DescriptorPool pool = nullptr;
  vk::DescriptorSet set;
};

void checkDescription(const Description &description, const HostType &type) {
  bool isBlob = description.format == Description::kBlob;
  if (!(description.usage & (isBlob ? Description::kDataBuffer : Description::kSampledImage)) ||
      (description.usage & Description::kProtected))
    fail(BadInput, "the GPU may not use the hardware buffer\n  allocate it with the usage ",
         isBlob ? "GPU_DATA_BUFFER" : "GPU_SAMPLED_IMAGE", ", and without PROTECTED_CONTENT");
  if (isBlob)
    return checkRoom(type, description.width);
  HostType texels{schema::DataType::U8, {description.height, description.width, 4}};
  if (description.layers != 1 || type != texels)
    fail(BadInput, "the hardware buffer holds ", description.layers, " of ", texels.str(),
         ", not one of ", type.str(), "\n  import an image of one layer with its own type");
}

} // namespace

std::unique_ptr<Import> importHardwareBuffer(const Adapter &adapter, const HostType &type,
                                             AHardwareBuffer *buffer) {
  // Without that library the handle is null, which searches the program itself.
  static auto describe = reinterpret_cast<void (*)(const AHardwareBuffer *, Description *)>(
      dlsym(dlopen("libnativewindow.so", RTLD_NOW), "AHardwareBuffer_describe"));
  if (!describe)
    fail(Unsupported, "only Android has hardware buffers\n  import a dma-buf or a host pointer");
  for (const char *extension : {kHardwareBuffers, vk::EXTQueueFamilyForeignExtensionName})
    requireExtension(adapter, extension, "importing a hardware buffer");
  Description description{};
  describe(buffer, &description);
  checkDescription(description, type);

  bool isImage = description.format != Description::kBlob;
  Properties properties = queryProperties(adapter.getDevice(), buffer, isImage);
  // The driver takes a reference of its own.
  VkImportAndroidHardwareBufferInfoANDROID info{
      .sType = VK_STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID, .buffer = buffer};
  if (isImage)
    return std::make_unique<SampledImage>(
        adapter, vk::Extent2D{description.width, description.height}, properties, info);
  auto import = importBuffer(adapter, description.width,
                             {kHandleType, properties.bytes, properties.memoryTypes, &info});
  import->owner = vk::QueueFamilyForeignEXT;
  return import;
}

} // namespace pumice::vulkan
