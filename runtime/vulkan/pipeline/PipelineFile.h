#ifndef PUMICE_VULKAN_PIPELINE_PIPELINEFILE_H
#define PUMICE_VULKAN_PIPELINE_PIPELINEFILE_H

#include "core/api/Device.h"
#include "vulkan/device/Adapter.h"

namespace pumice::vulkan {

/// When the folder of pipeline files grows beyond this size, its oldest files are deleted.
constexpr uint64_t kMaxPipelineFolderBytes = 256 << 20;

/// Returns the adapter's pipelines for these kernels. If the options name a cache folder, a file
/// there keeps the driver's VkPipelineCache between processes, and is replaced atomically when that
/// has grown. Any problem with the file is only logged.
Pipelines compileWithFile(Adapter &adapter, Kernels kernels, const DeviceOptions &options,
                          const std::function<void(double)> &progress);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PIPELINE_PIPELINEFILE_H
