#include "rpc/server/Listener.h"

#include "core/Support.h"
#include "rpc/server/Children.h"
#include "rpc/wire/Endpoints.h"
#include "rpc/wire/Protocol.h"

#include <asio/basic_socket_acceptor.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/read.hpp>

#include <poll.h>
#include <unistd.h>

#include <cstring>
#include <iostream>
#include <list>

namespace pumice::rpc {
namespace {

using namespace std::chrono_literals;

constexpr auto kInspectionPeriod = 100ms;
/// Beyond this many unfinished handshakes the oldest is dropped, so silent peers cannot lock a
/// client out.
constexpr size_t kMaxGuests = 64;

/// A peer that has not yet shown the token. It gets no process, and only its hello is read.
struct Guest {
  Stream::socket socket;
  Hello hello;
  Stopwatch sinceArrival;

  /// Takes no more bytes from a peer whose signature is wrong.
  size_t countMissingBytes(size_t received) const {
    if (received < sizeof(Signature))
      return sizeof(Signature) - received;
    return hello.signature == Signature() ? sizeof(Hello) - received : 0;
  }

  /// This never waits, as nothing was sent before.
  void greet(Verdict verdict) {
    Greeting greeting{.verdict = verdict};
    ::send(socket.native_handle(), &greeting, sizeof(greeting), MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  void refuse(Verdict verdict) {
    if (!socket.is_open())
      return;
    greet(verdict);
    socket.close();
  }
};

bool hasStdinEnded() {
  pollfd request{.fd = STDIN_FILENO, .events = POLLIN};
  std::array<char, 4096> ignored;
  return poll(&request, 1, 0) > 0 && read(STDIN_FILENO, ignored.data(), ignored.size()) <= 0;
}

class Listener {
public:
  Listener(const ServerOptions &options, const Place &place, const std::string &token);

  /// The host and the port of a TCP socket, which may have been chosen by the system.
  Place getBoundPlace() const;
  FileDescriptor run();

private:
  bool shouldExit() const;
  void accept();
  void receiveHello(const std::shared_ptr<Guest> &guest);
  Verdict judge(const Hello &hello) const;
  void admit(Guest &guest);
  void inspectGuests();

  const ServerOptions &options;
  Digest token;
  asio::io_context context{1};
  asio::basic_socket_acceptor<Stream> acceptor{context};
  bool isAccepting = false;
  /// Oldest first.
  std::list<std::shared_ptr<Guest>> guests;
  Children children;
  /// Only a child has one.
  FileDescriptor client;
};

Listener::Listener(const ServerOptions &options, const Place &place, const std::string &token)
    : options(options), token(computeDigest(token)) {
  try {
    acceptor = {context, findEndpoints(context, place).front()};
  } catch (const std::system_error &error) {
    fail(Error::Kind::BadInput, "cannot listen on ", place.str(), ": ", error.code().message(),
         "\n  give another --listen: port 0 is any free one");
  }
}

Place Listener::getBoundPlace() const {
  Stream::endpoint bound = acceptor.local_endpoint();
  asio::ip::tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), bound.data(), bound.size());
  return {endpoint.address().to_string(), std::to_string(endpoint.port())};
}

FileDescriptor Listener::run() {
  while (client < 0 && !shouldExit()) {
    inspectGuests();
    children.inspect();
    // After a failure to accept, such as too many open files, the next attempt waits until here.
    if (!isAccepting)
      accept();
    auto work = asio::make_work_guard(context);
    context.run_for(kInspectionPeriod);
  }
  return std::move(client);
}

bool Listener::shouldExit() const {
  return (options.exitWithFirstClient && children.hasFirstGone()) ||
         (options.exitWithStdin && hasStdinEnded());
}

void Listener::accept() {
  isAccepting = true;
  acceptor.async_accept([this](std::error_code error, Stream::socket socket) {
    isAccepting = false;
    if (error)
      return;
    guests.push_back(std::make_shared<Guest>(Guest{std::move(socket)}));
    receiveHello(guests.back());
    inspectGuests();
    accept();
  });
}

void Listener::receiveHello(const std::shared_ptr<Guest> &guest) {
  asio::async_read(
      guest->socket, asio::buffer(&guest->hello, sizeof(Hello)),
      [guest](std::error_code error, size_t received) {
        return error ? 0 : guest->countMissingBytes(received);
      },
      [this, guest](std::error_code error, size_t) {
        if (error || !guest->socket.is_open())
          return guest->refuse(Verdict::Late);
        if (Verdict verdict = judge(guest->hello); verdict != Verdict::Welcome)
          return guest->refuse(verdict);
        admit(*guest);
      });
}

Verdict Listener::judge(const Hello &hello) const {
  if (hello.signature.magic != kMagic)
    return Verdict::WrongMagic;
  if (hello.signature.version != kVersion)
    return Verdict::WrongVersion;
  if (!areEqualInConstantTime(hello.token, token))
    return Verdict::WrongToken;
  return children.countConnected() < options.maxConnections ? Verdict::Welcome : Verdict::Busy;
}

void Listener::admit(Guest &guest) {
  context.notify_fork(asio::io_context::fork_prepare);
  pid_t id = forkDependent();
  context.notify_fork(id == 0 ? asio::io_context::fork_child : asio::io_context::fork_parent);
  if (id < 0)
    return guest.refuse(Verdict::Busy);
  if (id > 0) {
    children.add(id, FileDescriptor(guest.socket.release()));
    return;
  }
  // In the child, destroying this object closes its copies of all other sockets.
  guest.greet(Verdict::Welcome);
  client = FileDescriptor(guest.socket.release());
  context.stop();
}

void Listener::inspectGuests() {
  std::erase_if(guests, [](const auto &guest) { return !guest->socket.is_open(); });
  while (!guests.empty() &&
         (guests.size() > kMaxGuests ||
          guests.front()->sinceArrival.getElapsed() > Duration(options.silence))) {
    guests.front()->refuse(Verdict::Late);
    guests.pop_front();
  }
}

} // namespace

FileDescriptor listenAndFork(const ServerOptions &options, const Place &place,
                             const std::string &token) {
  Listener listener(options, place, token);
  Place bound = place.isAbstract() ? place : listener.getBoundPlace();
  std::cout << concat("rpc://", token, "@", bound.str(), "\n") << std::flush;
  return listener.run();
}

} // namespace pumice::rpc
