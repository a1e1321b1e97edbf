#include "vulkan/Program.h"

#include "core/Plan.h"
#include "vulkan/Barriers.h"

namespace pumice::vulkan {

Program::Program(const Adapter &adapter, const schema::PlanT &plan, Pipelines pipelines,
                 const Weights &weights, const Arena &arena)
    : device(adapter.getDevice()), plan(plan), arena(arena), pipelines(std::move(pipelines)) {
  if (plan.steps.empty())
    return;
  auto readsSizes = [](const auto &kernel) {
    return contains(kernel->bindings, schema::BindingKind::Sizes);
  };
  if (std::ranges::any_of(plan.kernels, readsSizes))
    sizes.emplace(adapter, plan);
  createDescriptorPool();
  for (size_t step = 0; step < plan.steps.size(); ++step)
    descriptorSets.push_back(createDescriptorSet(*findDispatch(plan, step), weights));
}

void Program::createDescriptorPool() {
  std::map<vk::DescriptorType, uint32_t> counts;
  for (size_t step = 0; step < plan.steps.size(); ++step)
    for (schema::BindingKind kind : plan.kernels[findDispatch(plan, step)->kernel]->bindings)
      ++counts[getDescriptorType(kind)];
  std::vector<vk::DescriptorPoolSize> shares;
  shares.reserve(counts.size());
  for (auto [type, count] : counts)
    shares.push_back({type, count});
  descriptorPool = device.createDescriptorPool(
      vk::DescriptorPoolCreateInfo().setMaxSets(plan.steps.size()).setPoolSizes(shares));
}

vk::DescriptorSet Program::createDescriptorSet(const schema::DispatchT &dispatch,
                                               const Weights &weights) {
  vk::DescriptorSetAllocateInfo info{.descriptorPool = descriptorPool};
  info.setSetLayouts(*pipelines[dispatch.kernel]->layout.set);
  vk::DescriptorSet set = device.allocateDescriptorSets(info).front().release();

  const schema::KernelT &kernel = *plan.kernels[dispatch.kernel];
  for (uint32_t binding = 0; binding < kernel.bindings.size(); ++binding) {
    uint32_t index = dispatch.tensors[binding];
    const schema::TensorT &tensor = *plan.tensors[index];
    vk::WriteDescriptorSet write{.dstSet = set,
                                 .dstBinding = binding,
                                 .descriptorType = getDescriptorType(kernel.bindings[binding])};
    if (kernel.bindings[binding] == schema::BindingKind::Sizes) {
      vk::DescriptorBufferInfo record = sizes->getRecord(index);
      device.updateDescriptorSets(write.setBufferInfo(record), {});
    } else if (isImage(tensor)) {
      const Image &image = isWeight(tensor) ? weights.getImage(index) : arena.getImage(index);
      vk::DescriptorImageInfo view{.imageView = image.getView(), .imageLayout = Image::kLayout};
      device.updateDescriptorSets(write.setImageInfo(view), {});
    } else {
      auto range = isWeight(tensor) ? weights.getBuffer(index) : arena.getBuffer(index);
      BoundBytes bound = getBoundBytes(plan, dispatch, binding);
      range = {range.buffer, range.offset + bound.offset, bound.count};
      device.updateDescriptorSets(write.setBufferInfo(range), {});
    }
  }
  return set;
}

void Program::record(const Commands &commands, Range steps) const {
  for (Range wave : arena.getWaves())
    if (wave.overlaps(steps))
      recordWave(commands, {std::max(wave.begin, steps.begin), std::min(wave.end, steps.end)});
}

void Program::recordWave(const Commands &commands, Range steps) const {
  // The first wave also waits for the inputs, and for all that is left of the last replay.
  Party before = steps.begin == 0 ? kKernels | kCopies : kKernels;
  recordBarrier(commands, before, kKernels, arena.getFreshImages(steps));

  constexpr auto kCompute = vk::PipelineBindPoint::eCompute;
  for (size_t step = steps.begin; step < steps.end; ++step) {
    const schema::DispatchT &dispatch = *findDispatch(plan, step);
    const Pipeline &pipeline = *pipelines[dispatch.kernel];
    commands.bindPipeline(kCompute, pipeline.handle);
    commands.bindDescriptorSets(kCompute, pipeline.layout.pipeline, 0, descriptorSets[step], {});
    commands.dispatch(dispatch.groupsX, dispatch.groupsY, dispatch.groupsZ);
  }
}

} // namespace pumice::vulkan
