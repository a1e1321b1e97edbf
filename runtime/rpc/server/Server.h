// What pumice-server does, apart from parsing its arguments.

#ifndef PUMICE_RPC_SERVER_SERVER_H
#define PUMICE_RPC_SERVER_SERVER_H

#include <cstdint>
#include <filesystem>
#include <string>

namespace pumice::rpc {

struct ServerOptions {
  std::string listen = "127.0.0.1:0";
  std::string device = "vulkan";
  /// Holds modules and pipelines. If empty, none is kept.
  std::filesystem::path cacheFolder;
  uint64_t cacheLimit = uint64_t{4} << 30;
  size_t maxConnections = 16;
  /// How many seconds a client may stall, in its handshake or within a message.
  double silence = 10;
  bool exitWithStdin = false;
  bool exitWithFirstClient = false;
};

/// Prints its address to standard output, and serves. It forks, and returns or throws in each of
/// its processes, which must then exit. The first never opens a device.
void runServer(const ServerOptions &options);

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_SERVER_H
