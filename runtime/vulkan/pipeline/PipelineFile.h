#ifndef PUMICE_VULKAN_PIPELINE_PIPELINEFILE_H
#define PUMICE_VULKAN_PIPELINE_PIPELINEFILE_H

#include "core/api/Device.h"
#include "vulkan/pipeline/PipelineCache.h"

namespace pumice::vulkan {

/// What the driver compiled for one list of kernels, kept on disk. Drivers trust such data, so
/// they get none that is damaged or another's. No problem with the file is an error.
class PipelineFile {
public:
  /// The oldest files go when all together are larger.
  static constexpr uint64_t kMaxFolderBytes = 256 << 20;

  /// Reads the file, if the options name a cache folder.
  PipelineFile(const vk::raii::Device &device, std::string_view identity, Kernels kernels,
               const DeviceOptions &options);

  /// It is null without a cache folder, or if the driver makes none.
  const vk::raii::PipelineCache &getCache() const { return cache; }

  /// Replaces the file atomically, if the driver has added to it.
  void save() const;

private:
  struct Header {
    uint64_t identity;
    uint64_t checksum;
  };

  std::vector<std::byte> read() const;
  /// Whether the driver takes the data.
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
