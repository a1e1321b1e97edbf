// What the caches of pipelines and of modules have in common.

#ifndef PUMICE_CORE_CACHEFOLDER_H
#define PUMICE_CORE_CACHEFOLDER_H

#include <cstdint>
#include <filesystem>
#include <vector>

namespace pumice {

/// Where this user's caches go: in XDG_CACHE_HOME, or else in HOME. Empty if neither is set.
std::filesystem::path getUserCacheFolder();

/// Keeps the newest of the files, for as long as they fit in so many bytes. Other processes may be
/// doing the same, so it is no error if one has vanished.
void removeOldest(const std::vector<std::filesystem::path> &files, uint64_t maxBytes);

} // namespace pumice

#endif // PUMICE_CORE_CACHEFOLDER_H
