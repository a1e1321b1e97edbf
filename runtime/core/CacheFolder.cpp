#include "core/CacheFolder.h"

#include <cstdlib>
#include <map>

namespace pumice {

namespace fs = std::filesystem;

fs::path getUserCacheFolder() {
  for (auto [variable, folder] : {std::pair("XDG_CACHE_HOME", "pumice"), {"HOME", ".cache/pumice"}})
    if (const char *value = std::getenv(variable); value && *value)
      return fs::path(value) / folder;
  return {};
}

void removeOldest(const std::vector<fs::path> &files, uint64_t maxBytes) {
  std::error_code error;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> newestFirst;
  for (const fs::path &file : files)
    newestFirst.emplace(fs::last_write_time(file, error), file);
  uint64_t total = 0;
  for (const auto &[time, file] : newestFirst) {
    uint64_t bytes = fs::file_size(file, error);
    total += error ? 0 : bytes;
    if (total > maxBytes)
      fs::remove(file);
  }
}

} // namespace pumice
