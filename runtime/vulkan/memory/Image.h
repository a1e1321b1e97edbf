#ifndef PUMICE_VULKAN_MEMORY_IMAGE_H
#define PUMICE_VULKAN_MEMORY_IMAGE_H

#include "core/HostTensor.h"
#include "vulkan/device/Adapter.h"
#include "vulkan/memory/Memory.h"
#include "vulkan/planning/Range.h"

namespace pumice::vulkan {

/// Owns an optimally tiled RGBA VkImage and its view, which kernels sample and store to. It shares
/// ownership of the Memory that it is bound to.
class Image {
public:
  /// Images always use this layout, because storage images allow no other.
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
    /// Returns the number of rows in all layers together.
    uint64_t countRows() const { return uint64_t{height} * layers; }

    /// Returns the regions that copy `rows` to or from tightly packed texels in a buffer. Rows are
    /// numbered across layers. With a height of 4, rows [2, 13) take three regions: the second half
    /// of layer 0, all of layers 1 and 2, and the first row of layer 3.
    std::vector<vk::BufferImageCopy> describeCopy(Range rows, uint64_t bufferOffset = 0) const;

    bool operator==(const Shape &) const = default;
  };

  /// Creates the image without memory. Call bind() before using it. Throws if the device does not
  /// support the shape.
  Image(const Adapter &adapter, Shape shape);
  /// Creates the image, and binds it to a new allocation.
  Image(const Adapter &adapter, Shape shape, Memory::Use use);
  /// Refers to an image that someone else owns. It has no view, and serves only for copies.
  Image(const Adapter &adapter, Shape shape, vk::Image foreign)
      : device(adapter.getDevice()), shape(shape), plain(foreign) {}

  vk::MemoryRequirements getRequirements() const { return handle.getMemoryRequirements(); }
  void bind(std::shared_ptr<const Memory> memory, uint64_t offset);

  /// These record a copy of all texels to or from a buffer. The caller adds the barriers.
  void recordCopyTo(const Commands &commands, vk::Buffer destination) const;
  void recordCopyFrom(const Commands &commands, vk::Buffer source) const;

  const Shape &getShape() const { return shape; }
  vk::Image getHandle() const { return plain; }
  vk::ImageView getView() const { return view; }

private:
  const vk::raii::Device &device;
  Shape shape;
  std::shared_ptr<const Memory> memory;
  vk::raii::Image handle = nullptr;
  vk::Image plain;
  vk::raii::ImageView view = nullptr;
};

/// Every layer of an Image.
constexpr vk::ImageSubresourceRange kWholeImage{.aspectMask = vk::ImageAspectFlagBits::eColor,
                                                .levelCount = 1,
                                                .layerCount = vk::RemainingArrayLayers};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_IMAGE_H
