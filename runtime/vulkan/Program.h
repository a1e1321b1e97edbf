#ifndef PUMICE_VULKAN_PROGRAM_H
#define PUMICE_VULKAN_PROGRAM_H

#include "vulkan/Arena.h"
#include "vulkan/Weights.h"

namespace pumice::vulkan {

/// A plan's steps, each with its pipeline and with a descriptor set that is written once.
class Program {
public:
  Program(Adapter &adapter, const schema::PlanT &plan, const Weights &weights, const Arena &arena);

  /// Records all steps, with barriers only where they are needed.
  void record(const Commands &commands) const;

  /// Records a barrier, then steps that may overlap each other.
  void recordWave(const Commands &commands, Range steps) const;

private:
  void createDescriptorPool();
  vk::DescriptorSet createDescriptorSet(const schema::DispatchT &dispatch, const Weights &weights);

  const vk::raii::Device &device;
  const schema::PlanT &plan;
  const Arena &arena;
  /// One for each kernel.
  std::vector<std::shared_ptr<const Pipeline>> pipelines;
  vk::raii::DescriptorPool descriptorPool = nullptr;
  /// One for each step. They go with their pool.
  std::vector<vk::DescriptorSet> descriptorSets;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PROGRAM_H
