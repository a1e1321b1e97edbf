#ifndef PUMICE_VULKAN_MEMORY_BARRIERS_H
#define PUMICE_VULKAN_MEMORY_BARRIERS_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// The pipeline stages and access types on one side of a barrier.
struct AccessScope {
  vk::PipelineStageFlags stages;
  vk::AccessFlags reads;
  vk::AccessFlags writes;

  constexpr AccessScope operator|(const AccessScope &other) const {
    return {stages | other.stages, reads | other.reads, writes | other.writes};
  }
};

constexpr AccessScope kKernels{vk::PipelineStageFlagBits::eComputeShader,
                               vk::AccessFlagBits::eShaderRead, vk::AccessFlagBits::eShaderWrite};
constexpr AccessScope kCopies{vk::PipelineStageFlagBits::eTransfer,
                              vk::AccessFlagBits::eTransferRead,
                              vk::AccessFlagBits::eTransferWrite};
constexpr AccessScope kHost{vk::PipelineStageFlagBits::eHost, vk::AccessFlagBits::eHostRead};

/// Records a pipeline barrier that makes `after` wait for `before` and see its writes. It always
/// includes a memory dependency. An execution dependency would be enough for a write-after-read
/// hazard, but that is reported to fail on Qualcomm's driver.
///
/// It also transitions `freshImages` from the undefined layout to Image::kLayout, which discards
/// their contents.
void recordBarrier(const Commands &commands, AccessScope before, AccessScope after,
                   std::span<const vk::Image> freshImages = {});

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_BARRIERS_H
