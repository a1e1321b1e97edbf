#ifndef PUMICE_VULKAN_EXECUTION_PORTSTAGING_H
#define PUMICE_VULKAN_EXECUTION_PORTSTAGING_H

#include "core/api/Model.h"
#include "vulkan/execution/Arena.h"
#include "vulkan/memory/Copies.h"

namespace pumice::vulkan {

/// For each port, the tensor that a run copies it from or to, or null for the host's memory.
using Route = std::vector<SharedStorage>;
/// For each port, the bytes to copy in one run.
using PortBytes = std::vector<uint64_t>;

/// Carries an entry point's inputs and outputs: between the arena and a tensor, or the host. The
/// host reaches a mapped port directly, and any other through a staging buffer.
class PortStaging {
public:
  PortStaging(const Adapter &adapter, const schema::EntryT &entry, const Arena &arena);

  void write(Model::Inputs inputs) const;
  void recordUploads(const Commands &commands, const Route &route, const PortBytes &bytes) const;

  void recordReadBacks(const Commands &commands, const Route &route, const PortBytes &bytes) const;
  void read(Model::Outputs outputs, const Model::Types &types) const;

private:
  /// A port that is always empty has none.
  struct Slot {
    size_t port;
    const Buffer *device;
    std::optional<Buffer> staging;

    const Buffer &getMapped() const { return staging ? *staging : *device; }
  };

  static std::vector<Slot> makeSlots(const Adapter &adapter, const Ports &ports, const Arena &arena,
                                     Memory::Use use);

  std::vector<Slot> uploads;
  std::vector<Slot> readBacks;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_PORTSTAGING_H
