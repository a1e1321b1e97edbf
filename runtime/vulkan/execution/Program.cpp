#include "vulkan/execution/Program.h"

#include "core/plan/Plan.h"
#include "vulkan/memory/Barriers.h"
#include "vulkan/planning/Segments.h"

namespace pumice::vulkan {

Program::Program(const Adapter &adapter, const schema::PlanT &plan, const schema::EntryT &entry,
                 Pipelines pipelines, Resources resources)
    : device(adapter.getDevice()), plan(plan), resources(std::move(resources)),
      blockStarts(findBlockStarts(plan)), pipelines(std::move(pipelines)) {
  if (getSteps(entry).empty())
    return;
  descriptorPool = createDescriptorPool({getFirstStep(entry), getEndStep(entry)}, 1);
  for (size_t step : getSteps(entry))
    if (findDispatch(plan, step))
      descriptorSets[step] = createDescriptorSet(descriptorPool, step, {});
}

vk::DescriptorBufferInfo Program::getBuffer(uint32_t tensor) const {
  if (auto bound = resources.bound.find(tensor); bound != resources.bound.end())
    return {bound->second, 0, plan.tensors[tensor]->bytes};
  if (isWeight(*plan.tensors[tensor]))
    return resources.weights.getBuffer(tensor);
  return resources.state.holds(tensor) ? resources.state.getBuffer(tensor)
                                       : resources.arena.getBuffer(tensor);
}

const Image &Program::getImage(uint32_t tensor) const {
  if (isWeight(*plan.tensors[tensor]))
    return resources.weights.getImage(tensor);
  return resources.state.holds(tensor) ? resources.state.getImage(tensor)
                                       : resources.arena.getImage(tensor);
}

vk::raii::DescriptorPool Program::createDescriptorPool(Range steps, size_t copies) const {
  std::map<vk::DescriptorType, uint32_t> counts;
  for (size_t step = steps.begin; step < steps.end; ++step)
    if (const schema::DispatchT *dispatch = findDispatch(plan, step))
      for (schema::BindingKind kind : plan.kernels[dispatch->kernel]->bindings)
        counts[getDescriptorType(kind)] += copies;
  std::vector<vk::DescriptorPoolSize> shares;
  shares.reserve(counts.size());
  for (auto [type, count] : counts)
    shares.push_back({type, count});
  return device.createDescriptorPool(vk::DescriptorPoolCreateInfo()
                                         .setMaxSets((steps.end - steps.begin) * copies)
                                         .setPoolSizes(shares));
}

vk::DescriptorSet Program::createDescriptorSet(vk::DescriptorPool pool, size_t step,
                                               const Substitutes &substitutes) const {
  const schema::DispatchT &dispatch = *findDispatch(plan, step);
  vk::DescriptorSetAllocateInfo info{.descriptorPool = pool};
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
      vk::DescriptorBufferInfo record = substitutes.records.contains(index)
                                            ? substitutes.records.at(index)
                                            : resources.sizes.getRecord(index);
      device.updateDescriptorSets(write.setBufferInfo(record), {});
    } else if (kernel.bindings[binding] == schema::BindingKind::Flags) {
      vk::BufferView view = resources.flags.getView(step);
      device.updateDescriptorSets(write.setTexelBufferView(view), {});
    } else if (isImage(tensor)) {
      vk::DescriptorImageInfo view{.imageView = getImage(index).getView(),
                                   .imageLayout = Image::kLayout};
      device.updateDescriptorSets(write.setImageInfo(view), {});
    } else {
      vk::DescriptorBufferInfo range =
          substitutes.buffers.contains(index) ? substitutes.buffers.at(index) : getBuffer(index);
      BoundBytes bound = getBoundBytes(plan, dispatch, binding);
      range = {range.buffer, range.offset + bound.offset, bound.count};
      device.updateDescriptorSets(write.setBufferInfo(range), {});
    }
  }
  return set;
}

void Program::record(const Commands &commands, Range steps) const {
  for (Range interval : findOverlapping(resources.arena.getBarrierIntervals(), steps))
    recordBarrierInterval(
        commands, {std::max(interval.begin, steps.begin), std::min(interval.end, steps.end)});
}

void Program::recordBarrierInterval(const Commands &commands, Range steps) const {
  // Copies come only before the start of a basic block. They are those of the inputs, of Copy
  // steps, and of the last run.
  AccessScope before = blockStarts.contains(steps.begin) ? kKernels | kCopies : kKernels;
  recordBarrier(commands, before, kKernels, resources.arena.getFreshImages(steps));
  for (size_t step = steps.begin; step < steps.end; ++step)
    if (findDispatch(plan, step))
      recordDispatch(commands, step);
}

void Program::recordIteration(const Commands &commands, Range body, bool followsCopies,
                              const std::function<void(size_t)> &dispatch) const {
  for (Range interval : findOverlapping(resources.arena.getBarrierIntervals(), body)) {
    Range steps{std::max(interval.begin, body.begin), std::min(interval.end, body.end)};
    bool hasBarrier = false;
    for (size_t step = steps.begin; step < steps.end; ++step) {
      if (!findDispatch(plan, step))
        continue;
      if (!std::exchange(hasBarrier, true))
        recordBarrier(commands, std::exchange(followsCopies, false) ? kKernels | kCopies : kKernels,
                      kKernels, resources.arena.getFreshImages(steps));
      dispatch(step);
    }
  }
}

void Program::recordBindings(const Commands &commands, size_t step, vk::DescriptorSet set) const {
  constexpr auto kCompute = vk::PipelineBindPoint::eCompute;
  const Pipeline &pipeline = *pipelines[findDispatch(plan, step)->kernel];
  commands.bindPipeline(kCompute, pipeline.handle);
  commands.bindDescriptorSets(kCompute, pipeline.layout.pipeline, 0, set, {});
}

void Program::recordDispatch(const Commands &commands, size_t step) const {
  const schema::DispatchT &dispatch = *findDispatch(plan, step);
  recordBindings(commands, step, descriptorSets.at(step));
  if (!dispatch.groups)
    return commands.dispatch(dispatch.groupsX, dispatch.groupsY, dispatch.groupsZ);
  resources.sizes.recordIndirectDispatch(commands, step);
}

} // namespace pumice::vulkan
