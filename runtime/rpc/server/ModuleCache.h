#ifndef PUMICE_RPC_SERVER_MODULECACHE_H
#define PUMICE_RPC_SERVER_MODULECACHE_H

#include "core/module/Module.h"
#include "rpc/wire/Digest.h"

namespace pumice::rpc {

/// Module files, named by their digests, in a folder that any number of processes may share.
class ModuleCache {
public:
  /// It uses a folder of its own within the parent. If that is empty, it keeps nothing.
  ModuleCache(const std::filesystem::path &parent, uint64_t maxBytes)
      : folder(parent.empty() ? parent : parent / "modules"), maxBytes(maxBytes) {}

  /// Null if it is absent or damaged.
  std::shared_ptr<Module> find(const Digest &digest) const;

  /// Makes room by removing the least recently used. A module that is larger than the whole cache
  /// is left out. The caller vouches for the digest.
  void store(const Digest &digest, const Module &module) const;

private:
  std::filesystem::path getPath(const Digest &digest) const;
  void shrinkTo(uint64_t bytes) const;

  std::filesystem::path folder;
  uint64_t maxBytes;
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_MODULECACHE_H
