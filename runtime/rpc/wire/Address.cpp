#include "rpc/wire/Address.h"

#include "core/Support.h"

#include <charconv>
#include <cstdlib>

namespace pumice::rpc {
namespace {

using enum Error::Kind;

/// A socket's address has room for 108 bytes, of which the first and the last are zeros.
constexpr size_t kMaxNameBytes = 106;

/// Removes and gives what comes before the separator, or everything.
std::string_view takeUntil(std::string_view &text, char separator) {
  std::string_view front = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

bool isPortNumber(std::string_view text) {
  uint16_t number = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

void setOption(Address &address, std::string_view option) {
  if (option == "transient") {
    address.isTransient = true;
    return;
  }
  std::string_view name = takeUntil(option, '=');
  std::istringstream value{std::string(option)};
  value.imbue(std::locale::classic());
  double seconds = 0;
  if ((name != "timeout" && name != "silence") || !(value >> seconds) || !value.eof() ||
      seconds <= 0)
    fail(BadInput, "the address of a remote device has a wrong option\n  it takes positive numbers "
                   "of seconds, as in rpc://TOKEN@HOST:PORT?timeout=600&silence=10&transient");
  (name == "timeout" ? address.timeout : address.silence) = Duration(seconds);
}

} // namespace

std::optional<Place> Place::parse(std::string_view text) {
  size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.find_first_of("@?/ ") != std::string_view::npos)
    return std::nullopt;
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']'))
    host = host.substr(1, host.size() - 2);
  else if (contains(host, ':'))
    return std::nullopt;

  Place place{std::string(host), std::string(text.substr(colon + 1))};
  bool hasPort = place.isAbstract() ? !place.port.empty() && place.port.size() <= kMaxNameBytes
                                    : isPortNumber(place.port);
  return hasPort && !host.empty() ? std::optional(place) : std::nullopt;
}

std::string Place::str() const {
  return concat(contains(host, ':') ? "[" + host + "]" : host, ":", port);
}

Address Address::parse(std::string_view text) {
  constexpr std::string_view kScheme = "rpc://";
  text = text.starts_with(kScheme) ? text.substr(kScheme.size()) : "";

  Address address;
  if (size_t sign = text.rfind('@'); sign != std::string_view::npos) {
    address.token = text.substr(0, sign);
    text.remove_prefix(sign + 1);
  }
  std::optional<Place> place = Place::parse(takeUntil(text, '?'));
  if (!place)
    fail(BadInput, "the address of a remote device is not of the form rpc://TOKEN@HOST:PORT"
                   "\n  use the first line that pumice-server prints");
  address.place = *place;
  while (!text.empty())
    setOption(address, takeUntil(text, '&'));

  if (address.token.empty())
    address.token = getTokenFromEnvironment();
  if (address.token.empty())
    fail(BadInput, "the address of a remote device has no token"
                   "\n  write rpc://TOKEN@HOST:PORT, or put the token in PUMICE_TOKEN");
  return address;
}

std::string getTokenFromEnvironment() {
  const char *token = std::getenv("PUMICE_TOKEN");
  return token ? token : "";
}

} // namespace pumice::rpc
