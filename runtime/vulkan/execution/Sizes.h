#ifndef PUMICE_VULKAN_EXECUTION_SIZES_H
#define PUMICE_VULKAN_EXECUTION_SIZES_H

#include "core/plan/PlanValues.h"
#include "vulkan/device/Context.h"
#include "vulkan/memory/Barriers.h"
#include "vulkan/memory/Buffer.h"

namespace pumice::vulkan {

constexpr AccessScope kReadersOfSizes{
    vk::PipelineStageFlagBits::eDrawIndirect | vk::PipelineStageFlagBits::eComputeShader,
    vk::AccessFlagBits::eIndirectCommandRead | vk::AccessFlagBits::eUniformRead};

/// The bytes of a record that hold its fields. The padding after them is indeterminate.
constexpr size_t kUnpaddedRecordBytes = offsetof(schema::SizesRecord, rank) + sizeof(uint32_t);

/// The grid of a dispatch that has `groups`. It never exceeds the grid's bounds.
vk::DispatchIndirectCommand getGrid(const schema::DispatchT &dispatch, const PlanValues &values);

/// The sizes that an entry point's dispatches read: a schema::SizesRecord for each tensor whose
/// sizes a kernel binds, and each grid that varies. They lie in one device-local buffer, because
/// every dispatch would stall on a read from the host's memory.
class Sizes {
public:
  /// How many updates can be on their way to the device at once.
  static constexpr size_t kSlots = 32;

  Sizes(Context &context, const schema::PlanT &plan, const schema::EntryT &entry);

  vk::DescriptorBufferInfo getRecord(uint32_t tensor) const;
  void recordIndirectDispatch(const Commands &commands, size_t step) const;

  /// Brings the host's copy up to date, and tells whether it changed. If so, it must be sent.
  bool update(const PlanValues &values);
  /// Gives the commands that copy it to the device, through a slot that is not in flight.
  vk::CommandBuffer send(size_t slot) const;
  /// Makes the next `update` report a change. Call it if the commands may not have been submitted.
  void forget() { variables.reset(); }

private:
  uint64_t placeContents(const schema::EntryT &entry, uint64_t recordAlignment);
  void recordCopy(const Commands &commands, size_t slot) const;

  const schema::PlanT &plan;
  /// The offsets of the records by tensor, and of the grids by step.
  std::map<uint32_t, uint64_t> records;
  std::map<size_t, uint64_t> grids;
  std::vector<std::byte> contents;
  /// The variables from which the contents were computed.
  std::optional<std::vector<uint32_t>> variables;
  /// Neither exists if there are no contents.
  std::optional<Buffer> buffer;
  std::optional<Buffer> slots;
  std::vector<Commands> copies;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_SIZES_H
