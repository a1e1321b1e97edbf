#ifndef PUMICE_RPC_SERVER_LISTENER_H
#define PUMICE_RPC_SERVER_LISTENER_H

#include "core/File.h"
#include "rpc/server/Server.h"
#include "rpc/wire/Address.h"

namespace pumice::rpc {

/// Listens at `place`, and prints its address to standard output. Forks for each client that knows
/// the token, and returns the client's socket in the child. The parent supervises the children, and
/// returns no socket when it is time to exit. The process must have no other thread.
FileDescriptor listenAndFork(const ServerOptions &options, const Place &place,
                             const std::string &token);

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_LISTENER_H
