#ifndef PUMICE_VULKAN_BARRIERS_H
#define PUMICE_VULKAN_BARRIERS_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

/// Who touches memory on one side of a barrier.
struct Party {
  vk::PipelineStageFlags stages;
  vk::AccessFlags reads;
  vk::AccessFlags writes;

  constexpr Party operator|(const Party &other) const {
    return {stages | other.stages, reads | other.reads, writes | other.writes};
  }
};

constexpr Party kKernels{vk::PipelineStageFlagBits::eComputeShader, vk::AccessFlagBits::eShaderRead,
                         vk::AccessFlagBits::eShaderWrite};
constexpr Party kCopies{vk::PipelineStageFlagBits::eTransfer, vk::AccessFlagBits::eTransferRead,
                        vk::AccessFlagBits::eTransferWrite};
constexpr Party kHost{vk::PipelineStageFlagBits::eHost, vk::AccessFlagBits::eHostRead};

/// Makes `after` wait for `before` and see all its writes. A barrier without that memory dependency
/// would do before an overwrite, but is reported to fail on Qualcomm's driver.
///
/// The fresh images go from an undefined layout to Image::kLayout, and then hold garbage.
void recordBarrier(const Commands &commands, Party before, Party after,
                   std::span<const vk::Image> freshImages = {});

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_BARRIERS_H
