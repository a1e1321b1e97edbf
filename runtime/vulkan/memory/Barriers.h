#ifndef PUMICE_VULKAN_MEMORY_BARRIERS_H
#define PUMICE_VULKAN_MEMORY_BARRIERS_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// Who touches memory on one side of a barrier.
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

/// Makes `after` wait for `before` and see all its writes. A barrier without that memory dependency
/// would do before an overwrite, but is reported to fail on Qualcomm's driver.
///
/// The fresh images go from an undefined layout to Image::kLayout, and then hold garbage.
void recordBarrier(const Commands &commands, AccessScope before, AccessScope after,
                   std::span<const vk::Image> freshImages = {});

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_MEMORY_BARRIERS_H
