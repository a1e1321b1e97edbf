#include "vulkan/pipeline/PipelineFile.h"

#include "core/CacheFolder.h"
#include "core/File.h"
#include "schema/Container.h"

#include <cstring>

namespace pumice::vulkan {
namespace {

namespace fs = std::filesystem;

/// Drivers trust cache data, so this guards against a damaged file or one from another driver.
struct Header {
  uint64_t identity;
  uint64_t checksum;
};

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

std::vector<std::byte> readData(const fs::path &path, std::string_view identity) {
  MappedFile file = mapFile(path);
  if (Header header; file.size >= sizeof(header)) {
    std::memcpy(&header, file.bytes.get(), sizeof(header));
    std::span data = std::span(file.bytes.get(), file.size).subspan(sizeof(header));
    if (header.identity == hash(identity) && header.checksum == schema::checksum(data))
      return {data.begin(), data.end()};
  }
  fail(Error::Kind::BadInput, "ignoring '", path.string(),
       "', which is damaged or from another driver");
}

void writeData(const fs::path &path, std::string_view identity, std::span<const std::byte> data) {
  Header header{hash(identity), schema::checksum(data)};
  fs::create_directories(path.parent_path());
  writeFile(path, {std::as_bytes(std::span(&header, 1)), data});
  removeOldest({fs::directory_iterator(path.parent_path()), fs::directory_iterator()},
               kMaxPipelineFolderBytes);
}

vk::raii::PipelineCache createCache(const vk::raii::Device &device, const fs::path &path,
                                    std::span<const std::byte> data) try {
  return device.createPipelineCache({.initialDataSize = data.size(), .pInitialData = data.data()});
} catch (const vk::SystemError &error) {
  fail(Error::Kind::Unsupported, "ignoring '", path.string(), "', which the driver refuses (",
       error.what(), ")");
}

template <typename Step>
void logFailure(const DeviceOptions &options, Step step) try {
  step();
} catch (const std::runtime_error &error) {
  if (options.log)
    options.log(concat("pipeline cache: ", error.what()));
}

} // namespace

Pipelines compileWithFile(Adapter &adapter, Kernels kernels, const DeviceOptions &options,
                          const std::function<void(double)> &progress) {
  if (options.cacheFolder.empty())
    return adapter.getPipelineCache().getPipelines(kernels, nullptr, progress);
  std::string_view identity = adapter.getSetup().pipelineIdentity;
  fs::path path = options.cacheFolder / "pipelines" / getFileName(identity, kernels);

  vk::raii::PipelineCache cache = nullptr;
  size_t bytesRead = 0;
  logFailure(options, [&] {
    if (!fs::exists(path))
      return;
    std::vector<std::byte> data = readData(path, identity);
    cache = createCache(adapter.getDevice(), path, data);
    bytesRead = data.size();
  });
  if (!*cache)
    logFailure(options, [&] { cache = createCache(adapter.getDevice(), path, {}); });

  Pipelines pipelines = adapter.getPipelineCache().getPipelines(kernels, cache, progress);
  logFailure(options, [&] {
    std::vector<std::byte> data = *cache ? getData(cache) : std::vector<std::byte>();
    if (data.size() > bytesRead)
      writeData(path, identity, data);
  });
  return pipelines;
}

} // namespace pumice::vulkan
