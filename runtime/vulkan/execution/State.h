#ifndef PUMICE_VULKAN_EXECUTION_STATE_H
#define PUMICE_VULKAN_EXECUTION_STATE_H

#include "vulkan/device/Context.h"
#include "vulkan/execution/Arena.h"

namespace pumice::vulkan {

/// The tensors that keep their contents between a model's runs. Each has memory of its own, since
/// together they may exceed one allocation.
class State {
public:
  /// Returns once the states of fixed size are zeros.
  State(Context &context, const schema::PlanT &plan);

  bool holds(uint32_t tensor) const { return buffers.contains(tensor) || images.contains(tensor); }
  vk::DescriptorBufferInfo getBuffer(uint32_t tensor) const;
  const Image &getImage(uint32_t tensor) const { return images.at(tensor); }
  uint64_t getBytes() const { return bytes; }

  /// Sets the states of fixed size to zeros, after all earlier work. It does not wait.
  void clear(Context &context) const;
  /// These two copy all the memory of a tensor to or from the host, after all earlier work. They
  /// wait until the copy is done.
  void download(Context &context, uint32_t tensor, std::span<std::byte> memory) const;
  void upload(Context &context, uint32_t tensor, std::span<const std::byte> memory) const;
  /// Copies an entry point's next values over the states that it replaces.
  void recordCarry(const Commands &commands, const schema::EntryT &entry, const Arena &arena) const;

private:
  const schema::PlanT &plan;
  std::map<uint32_t, Buffer> buffers;
  std::map<uint32_t, Image> images;
  uint64_t bytes = 0;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_STATE_H
