#include "vulkan/pipeline/PipelineFile.h"

#include "core/CacheFolder.h"
#include "core/File.h"
#include "schema/Container.h"

#include <cstring>

namespace pumice::vulkan {
namespace {

namespace fs = std::filesystem;

uint64_t hash(std::string_view text) { return schema::checksum(std::as_bytes(std::span(text))); }

std::string getFileName(std::string_view identity, Kernels kernels) {
  std::string digests = join(kernels, " ", [](const auto &kernel) {
    return schema::checksum(std::as_bytes(std::span(kernel->spirv)));
  });
  return concat(std::hex, hash(concat(identity, digests)), ".bin");
}

/// Replaces Vulkan-Hpp's getData(), which retries on VK_INCOMPLETE and so never ends on drivers
/// that always return it. The partial data that comes with VK_INCOMPLETE is a valid cache.
std::vector<std::byte> getData(const vk::raii::PipelineCache &cache) {
  size_t size = 0;
  auto ask = [&](void *data) {
    check(cache.getDispatcher()->vkGetPipelineCacheData(cache.getDevice(), *cache, &size, data),
          "vkGetPipelineCacheData");
  };
  ask(nullptr);
  std::vector<std::byte> data(size);
  ask(data.data());
  data.resize(std::min(size, data.size()));
  return data;
}

} // namespace

PipelineFile::PipelineFile(const vk::raii::Device &device, std::string_view identity,
                           Kernels kernels, const DeviceOptions &options)
    : options(options), identity(hash(identity)) {
  if (options.cacheFolder.empty())
    return;
  path = options.cacheFolder / "pipelines" / getFileName(identity, kernels);
  if (std::vector<std::byte> data = read(); data.empty() || !create(device, data))
    create(device, {});
}

bool PipelineFile::create(const vk::raii::Device &device, std::span<const std::byte> data) try {
  cache = device.createPipelineCache({.initialDataSize = data.size(), .pInitialData = data.data()});
  bytesRead = data.size();
  return true;
} catch (const vk::SystemError &error) {
  log(concat("ignoring '", path.string(), "', which the driver refuses (", error.what(), ")"));
  return false;
}

std::vector<std::byte> PipelineFile::read() const try {
  if (!fs::exists(path))
    return {};
  MappedFile file = mapFile(path);
  if (Header header; file.size >= sizeof(header)) {
    std::memcpy(&header, file.bytes.get(), sizeof(header));
    std::span data = std::span(file.bytes.get(), file.size).subspan(sizeof(header));
    if (header.identity == identity && header.checksum == schema::checksum(data))
      return {data.begin(), data.end()};
  }
  log(concat("ignoring '", path.string(), "', which is damaged or from another driver"));
  return {};
} catch (const std::runtime_error &error) {
  log(error.what());
  return {};
}

void PipelineFile::save() const try {
  std::vector<std::byte> data = *cache ? getData(cache) : std::vector<std::byte>();
  if (data.size() <= bytesRead)
    return;
  Header header{identity, schema::checksum(data)};
  fs::create_directories(path.parent_path());
  writeFile(path, {std::as_bytes(std::span(&header, 1)), data});
  removeOldest({fs::directory_iterator(path.parent_path()), fs::directory_iterator()},
               kMaxFolderBytes);
} catch (const std::runtime_error &error) {
  log(error.what());
}

void PipelineFile::log(std::string_view message) const {
  if (options.log)
    options.log(concat("pipeline cache: ", message));
}

} // namespace pumice::vulkan
