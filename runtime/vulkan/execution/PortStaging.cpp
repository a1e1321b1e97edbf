#include "vulkan/execution/PortStaging.h"

namespace pumice::vulkan {

PortStaging::PortStaging(const Adapter &adapter, const schema::PlanT &plan, const Arena &arena)
    : uploads(makeLanes(adapter, plan.inputs, arena, Memory::Use::Upload)),
      readBacks(makeLanes(adapter, plan.outputs, arena, Memory::Use::ReadBack)) {}

std::vector<PortStaging::Lane> PortStaging::makeLanes(const Adapter &adapter, const Ports &ports,
                                                      const Arena &arena, Memory::Use use) {
  std::vector<Lane> lanes;
  for (size_t port = 0; port < ports.size(); ++port)
    if (uint64_t bytes = HostType::of(*ports[port]).getBytes())
      lanes.push_back(
          {port, Buffer(adapter, bytes, use), arena.getBuffer(ports[port]->tensor).buffer});
  return lanes;
}

void PortStaging::write(Model::Inputs inputs) const {
  for (const Lane &lane : uploads)
    if (const auto *view = std::get_if<HostView>(inputs[lane.port]))
      lane.host.getMemory().write(0, view->getBytes());
}

void PortStaging::recordUploads(const Commands &commands, const Route &route,
                                const PortBytes &bytes) const {
  for (const Lane &lane : uploads) {
    if (bytes[lane.port] == 0)
      continue;
    if (const SharedStorage &tensor = route[lane.port])
      tensor->recordCopyTo(commands, lane.device);
    else
      commands.copyBuffer(lane.host.getHandle(), lane.device,
                          vk::BufferCopy{.size = bytes[lane.port]});
  }
}

void PortStaging::recordReadBacks(const Commands &commands, const Route &route,
                                  const PortBytes &bytes) const {
  for (const Lane &lane : readBacks) {
    if (bytes[lane.port] == 0)
      continue;
    if (const SharedStorage &tensor = route[lane.port])
      tensor->recordCopyFrom(commands, lane.device);
    else
      commands.copyBuffer(lane.device, lane.host.getHandle(),
                          vk::BufferCopy{.size = bytes[lane.port]});
  }
}

void PortStaging::read(Model::Outputs outputs, const Model::Types &types) const {
  for (const Lane &lane : readBacks)
    if (const auto *bytes = std::get_if<std::span<std::byte>>(&outputs[lane.port]))
      lane.host.getMemory().read(0, bytes->first(types[lane.port].getBytes()));
}

} // namespace pumice::vulkan
