#include "vulkan/execution/PortStaging.h"

namespace pumice::vulkan {

PortStaging::PortStaging(const Adapter &adapter, const schema::EntryT &entry, const Arena &arena)
    : uploads(makeSlots(adapter, entry.inputs, arena, Memory::Use::Upload)),
      readBacks(makeSlots(adapter, entry.outputs, arena, Memory::Use::ReadBack)) {}

std::vector<PortStaging::Slot> PortStaging::makeSlots(const Adapter &adapter, const Ports &ports,
                                                      const Arena &arena, Memory::Use use) {
  std::vector<Slot> slots;
  for (size_t port = 0; port < ports.size(); ++port) {
    if (uint64_t bytes = HostType::of(*ports[port]).getBytes()) {
      Slot &slot = slots.emplace_back(Slot{port, &arena.getPort(*ports[port])});
      if (!slot.device->isMapped())
        slot.staging.emplace(adapter, bytes, use);
    }
  }
  return slots;
}

void PortStaging::write(Model::Inputs inputs) const {
  for (const Slot &slot : uploads)
    if (const auto *view = std::get_if<HostView>(inputs[slot.port]))
      slot.getMapped().write(view->getBytes());
}

void PortStaging::recordUploads(const Commands &commands, const Route &route,
                                const PortBytes &bytes) const {
  for (const Slot &slot : uploads) {
    if (bytes[slot.port] == 0)
      continue;
    if (const SharedStorage &tensor = route[slot.port])
      tensor->recordCopyTo(commands, slot.device->getHandle());
    else if (slot.staging)
      commands.copyBuffer(slot.staging->getHandle(), slot.device->getHandle(),
                          vk::BufferCopy{.size = bytes[slot.port]});
  }
}

void PortStaging::recordReadBacks(const Commands &commands, const Route &route,
                                  const PortBytes &bytes) const {
  for (const Slot &slot : readBacks) {
    if (bytes[slot.port] == 0)
      continue;
    if (const SharedStorage &tensor = route[slot.port])
      tensor->recordCopyFrom(commands, slot.device->getHandle());
    else if (slot.staging)
      commands.copyBuffer(slot.device->getHandle(), slot.staging->getHandle(),
                          vk::BufferCopy{.size = bytes[slot.port]});
  }
}

void PortStaging::read(Model::Outputs outputs, const Model::Types &types) const {
  for (const Slot &slot : readBacks)
    if (const auto *bytes = std::get_if<std::span<std::byte>>(&outputs[slot.port]))
      slot.getMapped().read(bytes->first(types[slot.port].getBytes()));
}

} // namespace pumice::vulkan
