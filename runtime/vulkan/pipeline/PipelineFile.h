#ifndef PUMICE_VULKAN_PIPELINE_PIPELINEFILE_H
#define PUMICE_VULKAN_PIPELINE_PIPELINEFILE_H

#include "core/api/Device.h"
#include "vulkan/pipeline/PipelineCache.h"

namespace pumice::vulkan {

/// Owns the VkPipelineCache for one list of kernels, and keeps it in a file. Drivers trust cache
/// data, so a header guards against a damaged file or one from another driver. Any problem with the
/// file is only logged.
class PipelineFile {
public:
  /// When the folder grows beyond this size, its oldest files are deleted.
  static constexpr uint64_t kMaxFolderBytes = 256 << 20;

  /// Reads the file, if the options name a cache folder.
  PipelineFile(const vk::raii::Device &device, std::string_view identity, Kernels kernels,
               const DeviceOptions &options);

  /// The handle is null if there is no cache folder, or if the driver failed to create a cache.
  const vk::raii::PipelineCache &getCache() const { return cache; }

  /// Replaces the file atomically if the cache has grown.
  void save() const;

private:
  struct Header {
    uint64_t identity;
    uint64_t checksum;
  };

  std::vector<std::byte> read() const;
  /// Creates the cache from `data`. Returns false if the driver refuses it.
  bool create(const vk::raii::Device &device, std::span<const std::byte> data);
  void log(std::string_view message) const;

  const DeviceOptions &options;
  uint64_t identity;
  std::filesystem::path path;
  size_t bytesRead = 0;
  vk::raii::PipelineCache cache = nullptr;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_PIPELINE_PIPELINEFILE_H
