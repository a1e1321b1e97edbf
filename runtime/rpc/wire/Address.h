#ifndef PUMICE_RPC_WIRE_ADDRESS_H
#define PUMICE_RPC_WIRE_ADDRESS_H

#include "core/Timing.h"

#include <optional>
#include <string>
#include <string_view>

namespace pumice::rpc {

/// Where a server listens: HOST:PORT, [IPV6]:PORT, or localabstract:NAME for an abstract Unix
/// socket, as adb calls it.
struct Place {
  std::string host;
  /// A number, or the abstract socket's name.
  std::string port;

  static std::optional<Place> parse(std::string_view text);

  bool isAbstract() const { return host == "localabstract"; }
  std::string str() const;
};

/// rpc://TOKEN@PLACE?timeout=SECONDS&silence=SECONDS&transient
struct Address {
  std::string token;
  Place place;
  /// How long the server may work on one call. A phone can compile a large model for minutes.
  Duration timeout = std::chrono::minutes(10);
  /// How long the server may go without sending or taking a byte.
  Duration silence = std::chrono::seconds(10);
  /// Whether the server is to add nothing to its cache.
  bool isTransient = false;

  /// Without a token, it takes the environment's. No error repeats any of the text.
  static Address parse(std::string_view text);

  /// Leaves out the token.
  std::string getSpec() const { return "rpc://" + place.str(); }
};

/// PUMICE_TOKEN, or empty.
std::string getTokenFromEnvironment();

} // namespace pumice::rpc

#endif // PUMICE_RPC_WIRE_ADDRESS_H
