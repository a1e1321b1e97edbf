#ifndef PUMICE_VULKAN_IMAGE_H
#define PUMICE_VULKAN_IMAGE_H

#include "vulkan/Adapter.h"
#include "vulkan/Memory.h"

namespace pumice::vulkan {

/// An optimally tiled RGBA image that kernels sample and store to.
class Image {
public:
  /// The one layout in which images are used, since no other allows stores.
  static constexpr vk::ImageLayout kLayout = vk::ImageLayout::eGeneral;

  struct Shape {
    /// F32 or F16.
    schema::DataType type;
    uint32_t width;
    uint32_t height;
    uint32_t layers;

    static Shape of(const schema::TensorT &tensor) {
      return {tensor.type, tensor.width, tensor.height, tensor.layers};
    }
  };

  /// Has no memory until `bind`.
  Image(const Adapter &adapter, Shape shape);
  /// Has memory of its own.
  Image(const Adapter &adapter, Shape shape, Memory::Use use);

  vk::MemoryRequirements getRequirements() const { return handle.getMemoryRequirements(); }
  void bind(std::shared_ptr<const Memory> memory, uint64_t offset);

  const Shape &getShape() const { return shape; }
  vk::Image getHandle() const { return handle; }
  vk::ImageView getView() const { return view; }

private:
  const vk::raii::Device &device;
  Shape shape;
  std::shared_ptr<const Memory> memory;
  vk::raii::Image handle;
  vk::raii::ImageView view = nullptr;
};

/// Every layer of an Image.
constexpr vk::ImageSubresourceRange kWholeImage{.aspectMask = vk::ImageAspectFlagBits::eColor,
                                                .levelCount = 1,
                                                .layerCount = vk::RemainingArrayLayers};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_IMAGE_H
