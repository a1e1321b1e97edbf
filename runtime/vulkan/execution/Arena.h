#ifndef PUMICE_VULKAN_EXECUTION_ARENA_H
#define PUMICE_VULKAN_EXECUTION_ARENA_H

#include "vulkan/execution/SharedArena.h"
#include "vulkan/memory/Buffer.h"
#include "vulkan/memory/Image.h"
#include "vulkan/planning/ArenaPlanner.h"

namespace pumice::vulkan {

/// The memory of all of a plan's tensors but its weights and its state. Tensors share memory
/// wherever their lifetimes allow. Ports and the next values of states live through all the steps
/// of their entry point, so the arena is about as large as the largest entry point needs.
///
/// The intermediate tensors lie in memory that other models may share, and the ports apart from
/// that. With unified memory the ports are mapped, so that the host needs no staging buffer.
class Arena {
public:
  Arena(const Adapter &adapter, const schema::PlanT &plan, SharedArena *shared = nullptr);

  vk::DescriptorBufferInfo getBuffer(uint32_t tensor) const;
  const Buffer &getPort(const schema::PortT &port) const { return buffers.at(port.tensor); }
  const Image &getImage(uint32_t tensor) const { return images.at(tensor); }
  uint64_t getBytes() const { return bytes; }
  /// The most bytes of tensors that live during one step.
  uint64_t countLiveBytes() const;

  /// The runs of steps that need no barrier among them, given what shares memory.
  const std::vector<Range> &getBarrierIntervals() const { return intervals; }

  /// The images whose lifetimes start within these steps. Others have used their memory since the
  /// last replay, so each needs a transition from the undefined layout.
  std::vector<vk::Image> getFreshImages(Range steps) const;

  /// Fills all memory but mapped inputs with a NaN of both precisions. Only under validation.
  void recordPoison(const Commands &commands) const;

private:
  /// Tensors that can live in the same type of memory.
  struct Pool {
    /// Dedicated stands for the intermediate tensors.
    Memory::Use use;
    uint32_t memoryTypes;
    std::vector<uint32_t> tensors;
    std::vector<AllocationRequest> requests;
    /// How many allocations its earlier tensors have filled.
    size_t part = 0;
  };

  std::vector<Pool> createResources(const Adapter &adapter);
  /// Places the tensors in one allocation, and returns those that do not fit the device's largest.
  Pool allocate(const Adapter &adapter, const Pool &pool, SharedArena *shared);
  std::vector<Range> findIntervalsFromPlaces() const;

  const schema::PlanT &plan;
  std::map<uint32_t, Range> lifetimes;
  /// Each tensor's range of addresses, as if the allocations and then the states lay end to end.
  std::map<uint32_t, Range> places;
  uint64_t bytes = 0;
  std::vector<Range> intervals;
  std::map<uint32_t, Buffer> buffers;
  std::map<uint32_t, Image> images;
  /// Under validation, a buffer over each whole allocation.
  std::vector<Buffer> covers;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_ARENA_H
