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
    /// The caller's buffers, by the tensors of the ports whose places they take.
    std::map<uint32_t, vk::Buffer> bound;
  };

  Program(const Adapter &adapter, const schema::PlanT &plan, const schema::EntryT &entry,
          Pipelines pipelines, Resources resources);

  /// Finds a tensor's memory among the bound buffers, the weights, the state and the arena.
  vk::DescriptorBufferInfo getBuffer(uint32_t tensor) const;

  /// Records the dispatches among some steps of one basic block, with barriers only where they are
  /// needed. Grids that vary are indirect.
  void record(const Commands &commands, Range steps) const;

  /// Records a barrier, then steps that may overlap each other.
  void recordBarrierInterval(const Commands &commands, Range steps) const;

  // The rest lets the iterations of a counted loop bind memory of their own.

  /// What a dispatch binds in place of some buffers and sizes records, by their tensors.
  struct Substitutes {
    std::map<uint32_t, vk::DescriptorBufferInfo> buffers, records;
  };

  /// The pool has room for `copies` descriptor sets for each dispatch among the steps.
  vk::raii::DescriptorPool createDescriptorPool(Range steps, size_t copies) const;
  vk::DescriptorSet createDescriptorSet(vk::DescriptorPool pool, size_t step,
                                        const Substitutes &substitutes) const;
  void recordBindings(const Commands &commands, size_t step, vk::DescriptorSet set) const;
  /// Records the barriers of a loop's body, and calls `dispatch` for each of its dispatches.
  void recordIteration(const Commands &commands, Range body, bool followsCopies,
                       const std::function<void(size_t step)> &dispatch) const;

private:
  const Image &getImage(uint32_t tensor) const;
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
