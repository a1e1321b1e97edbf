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
  /// Hears where the listener is, once it is.
  std::function<void(const Place &)> announce;
  std::function<void(const std::string &)> log;
};

/// Forks for each client that knows the token, and there returns the client's socket. In the first
/// process it watches over the others, and returns no socket when it is time to exit. The process
/// must have no other thread.
FileDescriptor listenAndFork(const ListenerOptions &options);

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_LISTENER_H
