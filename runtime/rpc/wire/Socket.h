#ifndef PUMICE_RPC_WIRE_SOCKET_H
#define PUMICE_RPC_WIRE_SOCKET_H

#include "core/File.h"
#include "core/Timing.h"

#include <functional>
#include <vector>

namespace pumice::rpc {

/// A scatter-gather list: one sequence of bytes, stored in several buffers.
using Parts = std::vector<std::span<const std::byte>>;
using MutableParts = std::vector<std::span<std::byte>>;

template <typename Spans>
uint64_t countBytes(const Spans &parts) {
  uint64_t bytes = 0;
  for (auto part : parts)
    bytes += part.size();
  return bytes;
}

/// Owns a connected stream socket, and transfers bytes between it and the caller's memory without a
/// copy. Every wait has a time-out. Failures are DeviceLost errors whose text calls the peer "it".
/// One thread may send while another receives. A transfer calls checkInterrupt once every
/// kTickPeriod.
class Socket {
public:
  /// A progress callback, which gets the bytes transferred so far, once every kTickPeriod. It may
  /// throw to cancel the transfer.
  using Tick = std::function<void(uint64_t bytes)>;
  static constexpr std::chrono::milliseconds kTickPeriod{100};

  /// A transfer fails if it makes no progress for as long as `silence`.
  Socket(FileDescriptor descriptor, Duration silence);

  void send(const Parts &parts, const Tick &tick = {}) const;
  void receive(const MutableParts &parts) const;

  template <typename T>
  void sendValue(const T &value) const {
    send({std::as_bytes(std::span(&value, 1))});
  }
  template <typename T>
  T receiveValue() const {
    T value;
    receive({std::as_writable_bytes(std::span(&value, 1))});
    return value;
  }

  /// Waits up to `time` for data or the end of the stream, and returns whether either came.
  bool awaitInput(std::chrono::milliseconds time) const;
  /// Ends the stream for the peer, even if another process also has this socket open.
  void shutDown() const;

private:
  FileDescriptor descriptor;
  Duration silence;
};

/// Whether the peer has closed or lost its end, even if unread bytes remain.
bool hasHungUp(int socket);

} // namespace pumice::rpc

#endif // PUMICE_RPC_WIRE_SOCKET_H
