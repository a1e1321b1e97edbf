#ifndef PUMICE_VULKAN_PIPELINE_STATISTICS_H
#define PUMICE_VULKAN_PIPELINE_STATISTICS_H

#include "core/api/Statistics.h"
#include "vulkan/device/Instance.h"
#include "vulkan/pipeline/PipelineCache.h"

namespace pumice::vulkan {

/// Asks through VK_KHR_pipeline_executable_properties. The kernels are compiled on a logical device
/// of their own, so that pipelines that run are never made to keep such records.
Statistics takeStatistics(const Gpu &gpu, Kernels kernels, const StatisticsOptions &options);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PIPELINE_STATISTICS_H
