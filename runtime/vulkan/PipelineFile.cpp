#include "vulkan/PipelineFile.h"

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

} // namespace

PipelineFile::PipelineFile(const vk::raii::Device &device, std::string_view identity,
                           Kernels kernels, const DeviceOptions &options)
    : options(options), identity(hash(identity)) {
  if (options.cacheFolder.empty())
    return;
  path = options.cacheFolder / "pipelines" / getFileName(identity, kernels);
  std::vector<std::byte> data = read();
  bytesRead = data.size();
  cache = device.createPipelineCache({.initialDataSize = data.size(), .pInitialData = data.data()});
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

void PipelineFile::save() const {
  if (path.empty())
    return;
  std::vector<uint8_t> data = cache.getData();
  if (data.size() <= bytesRead)
    return;
  std::span bytes = std::as_bytes(std::span(data));
  Header header{identity, schema::checksum(bytes)};
  try {
    fs::create_directories(path.parent_path());
    writeFile(path, {std::as_bytes(std::span(&header, 1)), bytes});
    removeOldest({fs::directory_iterator(path.parent_path()), fs::directory_iterator()},
                 kMaxFolderBytes);
  } catch (const std::runtime_error &error) {
    log(error.what());
  }
}

void PipelineFile::log(std::string_view message) const {
  if (options.log)
    options.log(concat("pipeline cache: ", message));
}

} // namespace pumice::vulkan
