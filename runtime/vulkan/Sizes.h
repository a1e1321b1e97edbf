#ifndef PUMICE_VULKAN_SIZES_H
#define PUMICE_VULKAN_SIZES_H

#include "vulkan/Buffer.h"

namespace pumice::vulkan {

/// The one uniform buffer that holds a schema::SizesRecord for each of a plan's tensors.
class Sizes {
public:
  Sizes(const Adapter &adapter, const schema::PlanT &plan);

  vk::DescriptorBufferInfo getRecord(uint32_t tensor) const;

private:
  /// From one record to the next.
  uint64_t stride;
  Buffer buffer;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_SIZES_H
