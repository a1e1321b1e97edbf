#ifndef PUMICE_VULKAN_TIMING_TIMESTAMPS_H
#define PUMICE_VULKAN_TIMING_TIMESTAMPS_H

#include "vulkan/Api.h"

namespace pumice::vulkan {

constexpr auto kAfterAllWork = vk::PipelineStageFlagBits::eBottomOfPipe;

/// Reads the first `count` timestamps of a pool. Their submissions must have completed.
inline std::vector<uint64_t> readTicks(const vk::raii::QueryPool &pool, uint32_t count) {
  using enum vk::QueryResultFlagBits;
  return pool
      .getResults<uint64_t>(0, count, count * sizeof(uint64_t), sizeof(uint64_t), e64 | eWait)
      .value;
}

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_TIMING_TIMESTAMPS_H
