#ifndef PUMICE_RPC_SERVER_SESSION_H
#define PUMICE_RPC_SERVER_SESSION_H

#include "rpc/server/Service.h"

namespace pumice::rpc {

/// Answers a client's requests after the handshake, until it disconnects, stalls within a request
/// or sends a malformed one.
void serve(const Socket &socket, const ServiceOptions &options);

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_SESSION_H
