#ifndef PUMICE_VULKAN_PROGRAM_H
#define PUMICE_VULKAN_PROGRAM_H

#include "vulkan/Arena.h"
#include "vulkan/Sizes.h"
#include "vulkan/Weights.h"

namespace pumice::vulkan {

/// A plan's steps, each with its pipeline and with a descriptor set that is written once.
class Program {
public:
  Program(const Adapter &adapter, const schema::PlanT &plan, Pipelines pipelines,
          const Weights &weights, const Arena &arena);

  const Pipelines &getPipelines() const { return pipelines; }

  /// Records steps, with barriers only where they are needed.
  void record(const Commands &commands, Range steps) const;

  /// Records a barrier, then steps that may overlap each other.
  void recordWave(const Commands &commands, Range steps) const;

private:
  void createDescriptorPool();
  vk::DescriptorSet createDescriptorSet(const schema::DispatchT &dispatch, const Weights &weights);

  const vk::raii::Device &device;
  const schema::PlanT &plan;
  const Arena &arena;
  /// One for each kernel.
  Pipelines pipelines;
  /// Only if a kernel reads it.
  std::optional<Sizes> sizes;
  vk::raii::DescriptorPool descriptorPool = nullptr;
  /// One for each step. They go with their pool.
  std::vector<vk::DescriptorSet> descriptorSets;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PROGRAM_H
