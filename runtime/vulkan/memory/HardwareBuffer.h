// Imports Android's AHardwareBuffer.
//
// A buffer of the format BLOB becomes a VkBuffer, which kernels use in place. Any other is an
// image. A camera's image often has a format that only the driver knows, and that can be read only
// through a sampler with a YCbCr conversion. So each use of an image starts with one dispatch that
// samples it into a buffer of RGBA bytes.

#ifndef PUMICE_VULKAN_MEMORY_HARDWAREBUFFER_H
#define PUMICE_VULKAN_MEMORY_HARDWAREBUFFER_H

#include "vulkan/memory/Import.h"

#include <vulkan/vulkan_android.h>

namespace pumice::vulkan {

/// AHardwareBuffer_Desc, and the values in it that matter here, from android/hardware_buffer.h.
struct HardwareBufferDescription {
  static constexpr uint32_t kBlob = 0x21;
  static constexpr uint64_t kSampledImage = 1 << 8, kProtected = 1 << 14, kDataBuffer = 1 << 24;

  uint32_t width, height, layers, format;
  uint64_t usage;
  uint32_t stride, reserved32;
  uint64_t reserved64;
};

std::unique_ptr<Import> importHardwareBuffer(const Adapter &adapter, const HostType &type,
                                             AHardwareBuffer *buffer);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_HARDWAREBUFFER_H
