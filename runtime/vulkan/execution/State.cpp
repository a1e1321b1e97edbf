#include "vulkan/execution/State.h"

#include "core/plan/Plan.h"
#include "vulkan/memory/Barriers.h"

namespace pumice::vulkan {

State::State(Context &context, const schema::PlanT &plan) : plan(plan) {
  if (plan.states.empty())
    return;
  const Adapter &adapter = context.getAdapter();
  std::vector<vk::Image> fresh;
  for (const auto &state : plan.states) {
    const schema::TensorT &tensor = *plan.tensors[state->tensor];
    if (isImage(tensor)) {
      Image image(adapter, Image::Shape::of(tensor), Memory::Use::Device);
      bytes += image.getRequirements().size;
      fresh.push_back(image.getHandle());
      images.emplace(state->tensor, std::move(image));
    } else {
      buffers.emplace(state->tensor, Buffer(adapter, tensor.bytes, Memory::Use::Device));
      bytes += tensor.bytes;
    }
  }
  // Under validation, a read beyond a cache's length finds a NaN, as one in the arena does.
  context.submitOnce([&](const Commands &commands) {
    for (const auto &state : plan.states)
      if (buffers.contains(state->tensor) && (!isCache(*state) || adapter.isValidating()))
        commands.fillBuffer(getBuffer(state->tensor).buffer, 0, vk::WholeSize,
                            isCache(*state) ? 0xffffffff : 0);
    recordBarrier(commands, kCopies, kKernels, fresh);
  });
  context.finish();
}

vk::DescriptorBufferInfo State::getBuffer(uint32_t tensor) const {
  return {buffers.at(tensor).getHandle(), 0, plan.tensors[tensor]->bytes};
}

void State::clear(Context &context) const {
  if (!hasFixedStates(plan))
    return;
  context.submitOnce([&](const Commands &commands) {
    recordBarrier(commands, kKernels | kCopies, kCopies);
    for (const auto &state : plan.states)
      if (!isCache(*state))
        commands.fillBuffer(getBuffer(state->tensor).buffer, 0, vk::WholeSize, 0);
  });
}

void State::download(Context &context, uint32_t tensor, std::span<std::byte> memory) const {
  auto staging =
      std::make_shared<Buffer>(context.getAdapter(), memory.size(), Memory::Use::ReadBack);
  auto record = [&](const Commands &commands) {
    recordBarrier(commands, kKernels | kCopies, kCopies);
    if (images.contains(tensor))
      getImage(tensor).recordCopyTo(commands, staging->getHandle());
    else
      commands.copyBuffer(getBuffer(tensor).buffer, staging->getHandle(),
                          vk::BufferCopy{.size = memory.size()});
    recordBarrier(commands, kCopies, kHost | kKernels | kCopies);
  };
  context.submitOnce(record, {staging})->wait();
  staging->read(memory);
  context.collect();
}

void State::upload(Context &context, uint32_t tensor, std::span<const std::byte> memory) const {
  auto staging = std::make_shared<Buffer>(context.getAdapter(), memory.size(), Memory::Use::Upload);
  staging->write(memory);
  auto record = [&](const Commands &commands) {
    recordBarrier(commands, kKernels | kCopies, kCopies);
    if (images.contains(tensor))
      getImage(tensor).recordCopyFrom(commands, staging->getHandle());
    else
      commands.copyBuffer(staging->getHandle(), getBuffer(tensor).buffer,
                          vk::BufferCopy{.size = memory.size()});
    recordBarrier(commands, kCopies, kKernels | kCopies);
  };
  context.submitOnce(record, {staging})->wait();
  context.collect();
}

void State::recordCarry(const Commands &commands, const schema::EntryT &entry,
                        const Arena &arena) const {
  for (const auto &carry : entry.carries) {
    vk::DescriptorBufferInfo target = getBuffer(plan.states[carry->state]->tensor);
    commands.copyBuffer(arena.getBuffer(carry->next).buffer, target.buffer,
                        vk::BufferCopy{.size = target.range});
  }
}

} // namespace pumice::vulkan
