#ifndef PUMICE_VULKAN_PIPELINE_STATISTICS_H
#define PUMICE_VULKAN_PIPELINE_STATISTICS_H

#include "core/api/Statistics.h"
#include "vulkan/device/Instance.h"
#include "vulkan/pipeline/PipelineCache.h"

namespace pumice::vulkan {

/// Returns the driver's statistics for each kernel, from VK_KHR_pipeline_executable_properties. It
/// compiles them on a separate VkDevice, so that pipelines that run never need the capture flags.
Statistics takeStatistics(const Gpu &gpu, Kernels kernels, const StatisticsOptions &options);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PIPELINE_STATISTICS_H
