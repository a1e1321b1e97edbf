#include "vulkan/memory/Barriers.h"

#include "vulkan/memory/Image.h"

namespace pumice::vulkan {

void recordBarrier(const Commands &commands, AccessScope before, AccessScope after,
                   std::span<const vk::Image> freshImages) {
  vk::MemoryBarrier memory{.srcAccessMask = before.writes,
                           .dstAccessMask = after.reads | after.writes};
  std::vector<vk::ImageMemoryBarrier> transitions;
  for (vk::Image image : freshImages)
    transitions.push_back({.srcAccessMask = memory.srcAccessMask,
                           .dstAccessMask = memory.dstAccessMask,
                           .oldLayout = vk::ImageLayout::eUndefined,
                           .newLayout = Image::kLayout,
                           .srcQueueFamilyIndex = vk::QueueFamilyIgnored,
                           .dstQueueFamilyIndex = vk::QueueFamilyIgnored,
                           .image = image,
                           .subresourceRange = kWholeImage});
  commands.pipelineBarrier(before.stages, after.stages, {}, memory, {}, transitions);
}

} // namespace pumice::vulkan
