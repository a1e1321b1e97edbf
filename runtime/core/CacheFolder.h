// Helpers for the pipeline cache and the server's module cache.

#ifndef PUMICE_CORE_CACHEFOLDER_H
#define PUMICE_CORE_CACHEFOLDER_H

#include <cstdint>
#include <filesystem>
#include <vector>

namespace pumice {

/// Where this user's caches go: in XDG_CACHE_HOME, or else in HOME. Empty if neither is set.
std::filesystem::path getUserCacheFolder();

/// Deletes the oldest files until the rest fit in the given size. Other processes may be doing the
/// same, so it is no error if a file has vanished.
void removeOldest(const std::vector<std::filesystem::path> &files, uint64_t maxBytes);

} // namespace pumice

#endif // PUMICE_CORE_CACHEFOLDER_H
