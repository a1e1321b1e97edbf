#ifndef PUMICE_RPC_SERVER_SESSION_H
#define PUMICE_RPC_SERVER_SESSION_H

#include "rpc/server/Service.h"

namespace pumice::rpc {

/// Answers the requests of a client that has been welcomed, until it goes, stalls within a request
/// or sends something that is no request.
void serve(const Socket &socket, const ServiceOptions &options);

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_SESSION_H
