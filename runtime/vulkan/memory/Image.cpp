#include "vulkan/memory/Image.h"

namespace pumice::vulkan {
namespace {

/// Vulkan requires every device to support sampling, storage and transfers for these formats.
vk::Format getFormat(schema::DataType type) {
  using enum schema::DataType;
  using enum vk::Format;
  static constexpr std::pair<schema::DataType, vk::Format> kFormats[] = {
      {F32, eR32G32B32A32Sfloat}, {F16, eR16G16B16A16Sfloat}, {I32, eR32G32B32A32Sint},
      {U32, eR32G32B32A32Uint},   {I16, eR16G16B16A16Sint},   {U16, eR16G16B16A16Uint},
      {I8, eR8G8B8A8Sint},        {U8, eR8G8B8A8Uint}};
  for (auto [element, format] : kFormats)
    if (element == type)
      return format;
  fail(Error::Kind::Unsupported, "no image holds ", getTypeName(type));
}

void checkSupport(const Adapter &adapter, const Image::Shape &shape,
                  const vk::ImageCreateInfo &info) try {
  vk::ImageFormatProperties limits = adapter.getGpu().getImageFormatProperties(
      info.format, info.imageType, info.tiling, info.usage);
  if (shape.width > limits.maxExtent.width || shape.height > limits.maxExtent.height ||
      shape.layers > limits.maxArrayLayers)
    fail(Error::Kind::Unsupported, "the device's images have at most ", limits.maxExtent.width,
         " x ", limits.maxExtent.height, " texels in ", limits.maxArrayLayers, " layers, not ",
         shape.width, " x ", shape.height, " in ", shape.layers, "\n  use another scope");
  if (uint64_t limit = std::min(limits.maxResourceSize, adapter.getSetup().maxAllocationBytes);
      shape.getRowBytes() * shape.countRows() > limit)
    fail(Error::Kind::OutOfMemory, "the image exceeds the device's largest, of ", limit,
         " bytes\n  split the tensor");
} catch (const vk::FormatNotSupportedError &) {
  fail(Error::Kind::Unsupported, "the device has no images of ", getTypeName(shape.type),
       "\n  use the scope 'global'");
}

vk::ImageCreateInfo describe(const Adapter &adapter, const Image::Shape &shape) {
  using enum vk::ImageUsageFlagBits;
  vk::ImageCreateInfo info{.imageType = vk::ImageType::e2D,
                           .format = getFormat(shape.type),
                           .extent = {shape.width, shape.height, 1},
                           .mipLevels = 1,
                           .arrayLayers = shape.layers,
                           .tiling = vk::ImageTiling::eOptimal,
                           .usage = eSampled | eStorage | eTransferSrc | eTransferDst};
  checkSupport(adapter, shape, info);
  return info;
}

} // namespace

std::vector<vk::BufferImageCopy> Image::Shape::describeCopy(Range rows,
                                                            uint64_t bufferOffset) const {
  std::vector<vk::BufferImageCopy> copies;
  for (uint64_t row = rows.begin; row < rows.end;) {
    // A region covers either whole layers or some rows of one layer.
    uint32_t layer = row / height, y = row % height;
    uint32_t rowCount = std::min<uint64_t>(height - y, rows.end - row);
    uint32_t layerCount = rowCount == height ? (rows.end - row) / height : 1;
    copies.push_back({.bufferOffset = bufferOffset + (row - rows.begin) * getRowBytes(),
                      .imageSubresource = {vk::ImageAspectFlagBits::eColor, 0, layer, layerCount},
                      .imageOffset = {.y = static_cast<int32_t>(y)},
                      .imageExtent = {width, rowCount, 1}});
    row += uint64_t{rowCount} * layerCount;
  }
  return copies;
}

Image::Image(const Adapter &adapter, Shape shape)
    : device(adapter.getDevice()), shape(shape), handle(device, describe(adapter, shape)),
      plain(handle) {}

Image::Image(const Adapter &adapter, Shape shape, Memory::Use use) : Image(adapter, shape) {
  bind(std::make_shared<Memory>(adapter.getAllocator(), getRequirements(), use), 0);
}

void Image::bind(std::shared_ptr<const Memory> memory, uint64_t offset) {
  memory->bind(*handle, offset);
  this->memory = std::move(memory);
  view = device.createImageView(
      {.image = handle,
       .viewType = shape.layers == 1 ? vk::ImageViewType::e2D : vk::ImageViewType::e2DArray,
       .format = getFormat(shape.type),
       .subresourceRange = kWholeImage});
}

void Image::recordCopyTo(const Commands &commands, vk::Buffer destination) const {
  commands.copyImageToBuffer(plain, kLayout, destination,
                             shape.describeCopy({0, shape.countRows()}));
}

void Image::recordCopyFrom(const Commands &commands, vk::Buffer source) const {
  commands.copyBufferToImage(source, plain, kLayout, shape.describeCopy({0, shape.countRows()}));
}

} // namespace pumice::vulkan
