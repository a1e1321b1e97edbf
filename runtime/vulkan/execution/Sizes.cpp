#include "vulkan/execution/Sizes.h"

#include "core/plan/Plan.h"

#include <cstring>

namespace pumice::vulkan {
namespace {

/// Writes the bytes at the offset, and returns whether any changed.
bool overwrite(std::span<std::byte> contents, uint64_t offset, std::span<const std::byte> bytes) {
  bool differs = std::memcmp(&contents[offset], bytes.data(), bytes.size()) != 0;
  std::ranges::copy(bytes, &contents[offset]);
  return differs;
}

} // namespace

vk::DispatchIndirectCommand getGrid(const schema::DispatchT &dispatch, const PlanValues &values) {
  uint64_t groups = std::max<int64_t>(values.evaluate(*dispatch.groups), 0);
  uint64_t rows = alignUp(groups, dispatch.groupsX) / dispatch.groupsX;
  return {static_cast<uint32_t>(std::min<uint64_t>(groups, dispatch.groupsX)),
          static_cast<uint32_t>(std::min<uint64_t>(rows, dispatch.groupsY)), 1};
}

Sizes::Sizes(Context &context, const schema::PlanT &plan, const schema::EntryT &entry)
    : plan(plan) {
  const Adapter &adapter = context.getAdapter();
  contents.resize(placeContents(entry, adapter.getSetup().uniformAlignment));
  if (contents.empty())
    return;
  buffer.emplace(adapter, contents.size(), Memory::Use::Device);
  slots.emplace(adapter, kSlots * contents.size(), Memory::Use::Upload);
  for (size_t slot = 0; slot < kSlots; ++slot)
    copies.push_back(context.record([&](const Commands &commands) { recordCopy(commands, slot); }));
}

uint64_t Sizes::placeContents(const schema::EntryT &entry, uint64_t recordAlignment) {
  uint64_t end = 0;
  for (size_t step : getSteps(entry))
    for (uint32_t tensor : getSizedTensors(plan, step))
      if (records.try_emplace(tensor, end).second)
        end += alignUp(sizeof(schema::SizesRecord), recordAlignment);
  for (size_t step : getSteps(entry)) {
    if (const schema::DispatchT *dispatch = findDispatch(plan, step);
        dispatch && dispatch->groups) {
      grids[step] = end;
      end += sizeof(vk::DispatchIndirectCommand);
    }
  }
  return end;
}

void Sizes::recordCopy(const Commands &commands, size_t slot) const {
  recordBarrier(commands, kReadersOfSizes | kCopies, kCopies);
  commands.copyBuffer(slots->getHandle(), buffer->getHandle(),
                      vk::BufferCopy{.srcOffset = slot * contents.size(), .size = contents.size()});
  recordBarrier(commands, kCopies, kReadersOfSizes);
}

vk::DescriptorBufferInfo Sizes::getRecord(uint32_t tensor) const {
  return {buffer->getHandle(), records.at(tensor), sizeof(schema::SizesRecord)};
}

void Sizes::recordIndirectDispatch(const Commands &commands, size_t step) const {
  commands.dispatchIndirect(buffer->getHandle(), grids.at(step));
}

bool Sizes::update(const PlanValues &values) {
  if (contents.empty() || variables == values.getVariables())
    return false;
  bool hasChanged = !variables;
  variables = values.getVariables();
  for (auto [tensor, offset] : records) {
    schema::SizesRecord record = values.getRecord(*plan.tensors[tensor]);
    hasChanged |= overwrite(contents, offset,
                            std::as_bytes(std::span(&record, 1)).first(kUnpaddedRecordBytes));
  }
  for (auto [step, offset] : grids) {
    vk::DispatchIndirectCommand grid = getGrid(*findDispatch(plan, step), values);
    hasChanged |= overwrite(contents, offset, std::as_bytes(std::span(&grid, 1)));
  }
  return hasChanged;
}

vk::CommandBuffer Sizes::send(size_t slot) const {
  slots->getMemory().write(slot * contents.size(), contents);
  return copies[slot];
}

} // namespace pumice::vulkan
