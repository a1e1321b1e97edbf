#include "vulkan/execution/PortStaging.h"

namespace pumice::vulkan {

PortStaging::PortStaging(const Adapter &adapter, const schema::EntryT &entry, const Arena &arena)
    : uploads(makeSlots(adapter, entry.inputs, arena, Memory::Use::Upload)),
      readBacks(makeSlots(adapter, entry.outputs, arena, Memory::Use::ReadBack)) {}

std::vector<PortStaging::Slot> PortStaging::makeSlots(const Adapter &adapter, const Ports &ports,
                                                      const Arena &arena, Memory::Use use) {
  std::vector<Slot> slots;
  for (size_t port = 0; port < ports.size(); ++port)
    if (uint64_t bytes = HostType::of(*ports[port]).getBytes())
      slots.push_back(
          {port, Buffer(adapter, bytes, use), arena.getBuffer(ports[port]->tensor).buffer});
  return slots;
}

void PortStaging::write(Model::Inputs inputs) const {
  for (const Slot &slot : uploads)
    if (const auto *view = std::get_if<HostView>(inputs[slot.port]))
      slot.host.getMemory().write(0, view->getBytes());
}

void PortStaging::recordUploads(const Commands &commands, const Route &route,
                                const PortBytes &bytes) const {
  for (const Slot &slot : uploads) {
    if (bytes[slot.port] == 0)
      continue;
    if (const SharedStorage &tensor = route[slot.port])
      tensor->recordCopyTo(commands, slot.device);
    else
      commands.copyBuffer(slot.host.getHandle(), slot.device,
                          vk::BufferCopy{.size = bytes[slot.port]});
  }
}

void PortStaging::recordReadBacks(const Commands &commands, const Route &route,
                                  const PortBytes &bytes) const {
  for (const Slot &slot : readBacks) {
    if (bytes[slot.port] == 0)
      continue;
    if (const SharedStorage &tensor = route[slot.port])
      tensor->recordCopyFrom(commands, slot.device);
    else
      commands.copyBuffer(slot.device, slot.host.getHandle(),
                          vk::BufferCopy{.size = bytes[slot.port]});
  }
}

void PortStaging::read(Model::Outputs outputs, const Model::Types &types) const {
  for (const Slot &slot : readBacks)
    if (const auto *bytes = std::get_if<std::span<std::byte>>(&outputs[slot.port]))
      slot.host.getMemory().read(0, bytes->first(types[slot.port].getBytes()));
}

} // namespace pumice::vulkan
