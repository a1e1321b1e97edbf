// Asio, for the two files that make connections.

#ifndef PUMICE_RPC_WIRE_ENDPOINTS_H
#define PUMICE_RPC_WIRE_ENDPOINTS_H

#include "rpc/wire/Address.h"

#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/local/stream_protocol.hpp>

#include <vector>

namespace pumice::rpc {

/// TCP or a Unix socket.
using Stream = asio::generic::stream_protocol;

/// Gives at least one, or throws a `std::system_error`.
inline std::vector<Stream::endpoint> findEndpoints(asio::io_context &context, const Place &place) {
  if (place.isAbstract())
    return {asio::local::stream_protocol::endpoint('\0' + place.port)};
  std::vector<Stream::endpoint> endpoints;
  asio::ip::tcp::resolver resolver(context);
  for (const auto &entry : resolver.resolve(place.host, place.port, resolver.numeric_service))
    endpoints.emplace_back(entry.endpoint());
  return endpoints;
}

} // namespace pumice::rpc

#endif // PUMICE_RPC_WIRE_ENDPOINTS_H
