#include "rpc/server/ModuleCache.h"

#include "core/CacheFolder.h"
#include "core/Support.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <system_error>

namespace pumice::rpc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".pumice";

/// The lock ends with the descriptor, or with the process.
FileDescriptor lock(const fs::path &folder) {
  FileDescriptor descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (descriptor < 0 || flock(descriptor, LOCK_EX) != 0)
    throw fs::filesystem_error("cannot lock", folder, {errno, std::generic_category()});
  return descriptor;
}

/// Whether the file has the name of a cached module, or of one that is still being written.
bool isOurs(const fs::path &path) {
  std::string name = path.filename();
  size_t digits = 2 * sizeof(Digest);
  return name.find_first_not_of("0123456789abcdef") == digits &&
         name.substr(digits).starts_with(kExtension);
}

/// Sets the time explicitly, because the file system's own timestamps are too coarse to order the
/// files.
void markUsed(const fs::path &path) {
  std::error_code mayBeGone;
  fs::last_write_time(path, fs::file_time_type::clock::now(), mayBeGone);
}

} // namespace

fs::path ModuleCache::getPath(const Digest &digest) const {
  return folder / concat(toHex(digest), kExtension);
}

// Readers need no lock: a file appears whole, and an open one outlasts its removal.
std::shared_ptr<Module> ModuleCache::find(const Digest &digest) const try {
  if (folder.empty())
    return nullptr;
  std::shared_ptr<Module> module = Module::open(getPath(digest));
  markUsed(getPath(digest));
  return module;
} catch (const Error &) {
  return nullptr;
}

void ModuleCache::store(const Digest &digest, const Module &module) const {
  uint64_t bytes = module.getBytes().size();
  if (folder.empty() || bytes > maxBytes)
    return;
  fs::create_directories(folder);
  FileDescriptor held = lock(folder);
  fs::remove(getPath(digest));
  shrinkTo(maxBytes - bytes);
  module.save(getPath(digest));
  markUsed(getPath(digest));
}

void ModuleCache::shrinkTo(uint64_t bytes) const {
  std::vector<fs::path> modules;
  for (const fs::path &path : fs::directory_iterator(folder)) {
    if (!isOurs(path))
      continue;
    if (path.extension() == kExtension)
      modules.push_back(path);
    else
      fs::remove(path); // Writers hold the lock, so this draft was left by one that died.
  }
  removeOldest(modules, bytes);
}

} // namespace pumice::rpc
