#ifndef PUMICE_VULKAN_EXECUTION_PROGRAM_H
#define PUMICE_VULKAN_EXECUTION_PROGRAM_H

#include "vulkan/execution/Arena.h"
#include "vulkan/execution/Flags.h"
#include "vulkan/execution/Sizes.h"
#include "vulkan/execution/State.h"
#include "vulkan/execution/Weights.h"

#include <set>

namespace pumice::vulkan {

/// An entry point's dispatches, each with its pipeline and with a descriptor set that is written
/// once.
class Program {
public:
  /// What the dispatches bind.
  struct Resources {
    const Weights &weights;
    const State &state;
    const Arena &arena;
    const Sizes &sizes;
    const Flags &flags;
  };

  Program(const Adapter &adapter, const schema::PlanT &plan, const schema::EntryT &entry,
          Pipelines pipelines, Resources resources);

  /// Finds a tensor's memory among the weights, the state and the arena.
  vk::DescriptorBufferInfo getBuffer(uint32_t tensor) const;

  /// Records the dispatches among some steps of one basic block, with barriers only where they are
  /// needed. Grids that vary are indirect.
  void record(const Commands &commands, Range steps) const;

  /// Records a barrier, then steps that may overlap each other.
  void recordBarrierInterval(const Commands &commands, Range steps) const;

private:
  const Image &getImage(uint32_t tensor) const;
  void createDescriptorPool(const schema::EntryT &entry);
  vk::DescriptorSet createDescriptorSet(size_t step);
  void recordDispatch(const Commands &commands, size_t step) const;

  const vk::raii::Device &device;
  const schema::PlanT &plan;
  Resources resources;
  std::set<size_t> blockStarts;
  /// One for each kernel.
  Pipelines pipelines;
  vk::raii::DescriptorPool descriptorPool = nullptr;
  /// The descriptor set of each dispatch, by its step. They are freed with the pool.
  std::map<size_t, vk::DescriptorSet> descriptorSets;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_PROGRAM_H
