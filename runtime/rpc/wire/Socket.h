#ifndef PUMICE_RPC_WIRE_SOCKET_H
#define PUMICE_RPC_WIRE_SOCKET_H

#include "core/File.h"
#include "core/Timing.h"

#include <functional>
#include <vector>

namespace pumice::rpc {

/// Bytes in a row, which lie in several places.
using Parts = std::vector<std::span<const std::byte>>;
using MutableParts = std::vector<std::span<std::byte>>;

template <typename Spans>
uint64_t countBytes(const Spans &parts) {
  uint64_t bytes = 0;
  for (auto part : parts)
    bytes += part.size();
  return bytes;
}

/// A connected stream on which no wait is endless. Bytes move straight between the caller's memory
/// and the kernel. Failures are DeviceLost errors that call the peer "it". One thread may send
/// while another receives.
class Socket {
public:
  /// Hears how many bytes have moved, after each `kTickPeriod` of a transfer. It may throw.
  using Tick = std::function<void(uint64_t bytes)>;
  static constexpr std::chrono::milliseconds kTickPeriod{100};

  /// A transfer fails when no byte has moved for the time of `silence`.
  Socket(FileDescriptor descriptor, Duration silence);

  void send(const Parts &parts, const Tick &tick = {}) const;
  void receive(const MutableParts &parts, const Tick &tick = {}) const;

  template <typename T>
  void sendValue(const T &value) const {
    send({std::as_bytes(std::span(&value, 1))});
  }
  template <typename T>
  T receiveValue(const Tick &tick = {}) const {
    T value;
    receive({std::as_writable_bytes(std::span(&value, 1))}, tick);
    return value;
  }

  /// Whether a byte, or the end, comes within this time.
  bool awaitInput(std::chrono::milliseconds time) const;
  /// The peer sees the end, even if another process has this socket open too.
  void shutDown() const;

private:
  FileDescriptor descriptor;
  Duration silence;
};

/// Whether the peer has closed or lost its end, even with bytes still to be read.
bool hasHungUp(int socket);

} // namespace pumice::rpc

#endif // PUMICE_RPC_WIRE_SOCKET_H
