// Connections are made with Asio, but transfers use poll(), sendmsg() and recvmsg(). Asio has no
// synchronous wait with a time-out, and its sockets are not thread-safe. So each direction would
// need an io_context of its own, whose waits take two system calls instead of one.

#include "rpc/wire/Socket.h"

#include "core/Process.h"
#include "core/Support.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <system_error>

namespace pumice::rpc {
namespace {

using enum Error::Kind;

/// Linux's IOV_MAX.
constexpr size_t kMaxVectors = 1024;

bool await(int socket, short events, std::chrono::milliseconds time) {
  pollfd request{.fd = socket, .events = events};
  return poll(&request, 1, time.count()) > 0;
}

template <typename Spans>
std::vector<iovec> toVectors(const Spans &parts) {
  std::vector<iovec> vectors;
  for (auto part : parts)
    if (!part.empty())
      vectors.push_back({const_cast<std::byte *>(part.data()), part.size()});
  return vectors;
}

/// Removes the first `bytes` from a scatter-gather list, and returns the rest.
std::span<iovec> skip(std::span<iovec> vectors, size_t bytes) {
  for (; !vectors.empty() && bytes >= vectors[0].iov_len; vectors = vectors.subspan(1))
    bytes -= vectors[0].iov_len;
  if (!vectors.empty())
    vectors[0] = {static_cast<std::byte *>(vectors[0].iov_base) + bytes,
                  vectors[0].iov_len - bytes};
  return vectors;
}

/// Transfers what it can without blocking, and returns the number of bytes, which may be 0.
/// `direction` is POLLIN to receive, or POLLOUT to send.
size_t moveSome(int socket, short direction, std::span<iovec> vectors) {
  msghdr message{};
  message.msg_iov = vectors.data();
  message.msg_iovlen = std::min(vectors.size(), kMaxVectors);
  ssize_t bytes = direction == POLLIN ? recvmsg(socket, &message, MSG_DONTWAIT)
                                      : sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (bytes > 0)
    return bytes;
  if (bytes == 0 || errno == EPIPE || errno == ECONNRESET)
    fail(DeviceLost, "it closed the connection");
  if (errno != EAGAIN && errno != EINTR)
    fail(DeviceLost, "it cannot be reached: ", std::generic_category().message(errno));
  return 0;
}

void transfer(int socket, short direction, std::vector<iovec> vectors, Duration silence,
              const Socket::Tick &tick) {
  Stopwatch sinceByte;
  Stopwatch sinceTick;
  uint64_t total = 0;
  for (std::span<iovec> left = vectors; !left.empty();) {
    if (size_t bytes = moveSome(socket, direction, left); bytes > 0) {
      left = skip(left, bytes);
      total += bytes;
      sinceByte = {};
    } else if (sinceByte.getElapsed() > silence) {
      fail(DeviceLost, "it has been silent for ", silence.count(), " s");
    } else {
      await(socket, direction, Socket::kTickPeriod);
    }
    if (sinceTick.getElapsed() >= Socket::kTickPeriod) {
      checkInterrupt();
      if (tick)
        tick(total);
      sinceTick = {};
    }
  }
}

} // namespace

Socket::Socket(FileDescriptor descriptor, Duration silence)
    : descriptor(std::move(descriptor)), silence(silence) {
  fcntl(this->descriptor, F_SETFD, FD_CLOEXEC);
  // Errors are ignored, because a Unix socket rejects TCP's options, and does not need them.
  auto set = [&](int level, int option, int value) {
    setsockopt(this->descriptor, level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  // Keep-alive probes close an idle connection a minute after the peer's machine stops answering.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
}

void Socket::send(const Parts &parts, const Tick &tick) const {
  transfer(descriptor, POLLOUT, toVectors(parts), silence, tick);
}

void Socket::receive(const MutableParts &parts) const {
  transfer(descriptor, POLLIN, toVectors(parts), silence, /*tick=*/{});
}

bool Socket::awaitInput(std::chrono::milliseconds time) const {
  return await(descriptor, POLLIN, time);
}

void Socket::shutDown() const { shutdown(descriptor, SHUT_RDWR); }

bool hasHungUp(int socket) { return await(socket, POLLRDHUP, {}); }

} // namespace pumice::rpc
