#include "vulkan/Image.h"

namespace pumice::vulkan {
namespace {

/// Vulkan requires every device to sample and store both.
vk::Format getFormat(schema::DataType type) {
  return type == schema::DataType::F16 ? vk::Format::eR16G16B16A16Sfloat
                                       : vk::Format::eR32G32B32A32Sfloat;
}

vk::ImageCreateInfo describe(const Image::Shape &shape) {
  using enum vk::ImageUsageFlagBits;
  return {.imageType = vk::ImageType::e2D,
          .format = getFormat(shape.type),
          .extent = {shape.width, shape.height, 1},
          .mipLevels = 1,
          .arrayLayers = shape.layers,
          .tiling = vk::ImageTiling::eOptimal,
          .usage = eSampled | eStorage | eTransferDst};
}

} // namespace

Image::Image(const Adapter &adapter, Shape shape)
    : device(adapter.getDevice()), shape(shape), handle(device, describe(shape)) {}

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

} // namespace pumice::vulkan
