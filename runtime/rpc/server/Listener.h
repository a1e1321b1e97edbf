#ifndef PUMICE_RPC_SERVER_LISTENER_H
#define PUMICE_RPC_SERVER_LISTENER_H

#include "core/File.h"
#include "rpc/wire/Address.h"

#include <functional>

namespace pumice::rpc {

struct ListenerOptions {
  Place place;
  std::string token;
  /// How long a client may take over its handshake.
  Duration silence;
  size_t maxConnections;
  bool exitWithStdin;
  bool exitWithFirstClient;
  /// Is called with the address once the server listens.
  std::function<void(const Place &)> announce;
  std::function<void(const std::string &)> log;
};

/// Forks for each client that knows the token, and returns the client's socket in the child. The
/// parent supervises the children, and returns no socket when it is time to exit. The process must
/// have no other thread.
FileDescriptor listenAndFork(const ListenerOptions &options);

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_LISTENER_H
