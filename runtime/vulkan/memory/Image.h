#ifndef PUMICE_VULKAN_MEMORY_IMAGE_H
#define PUMICE_VULKAN_MEMORY_IMAGE_H

#include "core/HostTensor.h"
#include "vulkan/device/Adapter.h"
#include "vulkan/memory/Memory.h"
#include "vulkan/planning/Range.h"

namespace pumice::vulkan {

/// An optimally tiled RGBA image that kernels sample and store to.
class Image {
public:
  /// The one layout in which images are used, since no other allows stores.
  static constexpr vk::ImageLayout kLayout = vk::ImageLayout::eGeneral;

  struct Shape {
    schema::DataType type;
    uint32_t width;
    uint32_t height;
    uint32_t layers;

    static Shape of(const schema::TensorT &tensor) {
      return {tensor.type, tensor.width, tensor.height, tensor.layers};
    }

    uint64_t getRowBytes() const { return 4 * getElementBytes(type) * width; }
    /// Of all layers together.
    uint64_t countRows() const { return uint64_t{height} * layers; }

    /// The copies between some of those rows and their tightly packed texels in a buffer.
    std::vector<vk::BufferImageCopy> describeCopy(Range rows, uint64_t bufferOffset = 0) const;

    bool operator==(const Shape &) const = default;
  };

  /// Has no memory until `bind`. Throws if the device does not support the shape.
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

#endif // PUMICE_VULKAN_MEMORY_IMAGE_H
