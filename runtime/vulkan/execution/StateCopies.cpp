#include "vulkan/execution/StateCopies.h"

#include "core/plan/Plan.h"
#include "vulkan/memory/Barriers.h"

namespace pumice::vulkan {

void downloadState(LoadedPlan &loaded, uint32_t tensor, std::span<std::byte> memory) {
  Context &context = loaded.context;
  auto staging =
      std::make_shared<Buffer>(context.getAdapter(), memory.size(), Memory::Use::ReadBack);
  auto record = [&](const Commands &commands) {
    recordBarrier(commands, kKernels | kCopies, kCopies);
    if (isImage(*loaded.plan.tensors[tensor])) {
      const Image &image = loaded.state.getImage(tensor);
      const Image::Shape &shape = image.getShape();
      commands.copyImageToBuffer(image.getHandle(), Image::kLayout, staging->getHandle(),
                                 shape.describeCopy({0, shape.countRows()}));
    } else {
      commands.copyBuffer(loaded.state.getBuffer(tensor).buffer, staging->getHandle(),
                          vk::BufferCopy{.size = memory.size()});
    }
    recordBarrier(commands, kCopies, kHost | kKernels | kCopies);
  };
  context.submitOnce(record, {staging})->wait();
  staging->getMemory().read(0, memory);
  context.collect();
}

void uploadState(LoadedPlan &loaded, uint32_t tensor, std::span<const std::byte> memory) {
  Context &context = loaded.context;
  auto staging = std::make_shared<Buffer>(context.getAdapter(), memory.size(), Memory::Use::Upload);
  staging->getMemory().write(0, memory);
  auto record = [&](const Commands &commands) {
    recordBarrier(commands, kKernels | kCopies, kCopies);
    if (isImage(*loaded.plan.tensors[tensor])) {
      const Image &image = loaded.state.getImage(tensor);
      const Image::Shape &shape = image.getShape();
      commands.copyBufferToImage(staging->getHandle(), image.getHandle(), Image::kLayout,
                                 shape.describeCopy({0, shape.countRows()}));
    } else {
      commands.copyBuffer(staging->getHandle(), loaded.state.getBuffer(tensor).buffer,
                          vk::BufferCopy{.size = memory.size()});
    }
    recordBarrier(commands, kCopies, kKernels | kCopies);
  };
  context.submitOnce(record, {staging})->wait();
  context.collect();
}

} // namespace pumice::vulkan
