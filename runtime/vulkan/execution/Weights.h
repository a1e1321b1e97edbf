#ifndef PUMICE_VULKAN_EXECUTION_WEIGHTS_H
#define PUMICE_VULKAN_EXECUTION_WEIGHTS_H

#include "core/module/Module.h"
#include "vulkan/device/Context.h"
#include "vulkan/memory/Buffer.h"
#include "vulkan/memory/Image.h"

namespace pumice::vulkan {

/// A plan's weights in device memory. Those that are buffers are ranges of a few large ones.
class Weights {
public:
  /// Is told the share of the bytes that has been uploaded.
  using Progress = std::function<void(double)>;

  /// Returns once they are uploaded.
  Weights(
      Context &context, const Module &module, const schema::PlanT &plan,
      const Progress &progress = [](double) {});

  vk::DescriptorBufferInfo getBuffer(uint32_t tensor) const;
  const Image &getImage(uint32_t tensor) const { return images.at(tensor); }
  uint64_t countBytes() const;

private:
  struct Slice {
    size_t block;
    uint64_t offset;
    uint64_t bytes;
  };

  void allocate(const Adapter &adapter, const schema::PlanT &plan);
  void upload(Context &context, const Module &module, const schema::PlanT &plan,
              const Progress &progress) const;

  std::vector<Buffer> blocks;
  std::map<uint32_t, Slice> slices;
  std::map<uint32_t, Image> images;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_WEIGHTS_H
