#include "rpc/Listener.h"

#include "core/Support.h"
#include "rpc/Endpoints.h"
#include "rpc/Protocol.h"
#include "rpc/Socket.h"

#include <asio/basic_socket_acceptor.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/read.hpp>

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <list>

namespace pumice::rpc {
namespace {

using namespace std::chrono_literals;

constexpr auto kInspectionPeriod = 100ms;
/// How long a process has to end by itself, once its client has gone.
constexpr auto kGrace = 1s;
/// A newcomer displaces the oldest guest, so silent ones cannot lock a client out.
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

/// A connection's process. Its socket is kept to see the client go, which the process may not.
struct Child {
  pid_t id;
  FileDescriptor socket;
  Stopwatch sinceClientSeen;
  bool wasKilled = false;
};

bool hasStdinEnded() {
  pollfd request{.fd = STDIN_FILENO, .events = POLLIN};
  std::array<char, 4096> ignored;
  return poll(&request, 1, 0) > 0 && read(STDIN_FILENO, ignored.data(), ignored.size()) <= 0;
}

class Listener {
public:
  explicit Listener(const ListenerOptions &options);

  FileDescriptor run();

private:
  Place getPlace() const;
  bool shouldExit() const;
  void accept();
  void receiveHello(const std::shared_ptr<Guest> &guest);
  Verdict judge(const Hello &hello) const;
  void admit(Guest &guest);
  void inspectGuests();
  void inspectChildren();
  bool reap(const Child &child) const;

  const ListenerOptions &options;
  Digest token;
  asio::io_context context{1};
  asio::basic_socket_acceptor<Stream> acceptor{context};
  bool isAccepting = false;
  /// Oldest first.
  std::list<std::shared_ptr<Guest>> guests;
  std::list<Child> children;
  pid_t firstChild = 0;
  /// Only a child has one.
  FileDescriptor client;
};

Listener::Listener(const ListenerOptions &options)
    : options(options), token(computeDigest(options.token)) {
  try {
    acceptor = {context, findEndpoints(context, options.place).front()};
  } catch (const std::system_error &error) {
    fail(Error::Kind::BadInput, "cannot listen on ", options.place.str(), ": ",
         error.code().message(), "\n  give another --listen: port 0 is any free one");
  }
}

Place Listener::getPlace() const {
  if (options.place.isAbstract())
    return options.place;
  Stream::endpoint bound = acceptor.local_endpoint();
  asio::ip::tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), bound.data(), bound.size());
  return {endpoint.address().to_string(), std::to_string(endpoint.port())};
}

FileDescriptor Listener::run() {
  options.announce(getPlace());
  while (client < 0 && !shouldExit()) {
    inspectGuests();
    inspectChildren();
    // After a failure, such as too many open files, accepting rests until here.
    if (!isAccepting)
      accept();
    auto work = asio::make_work_guard(context);
    context.run_for(kInspectionPeriod);
  }
  return std::move(client);
}

bool Listener::shouldExit() const {
  bool hasFirstGone = firstChild != 0 && (children.empty() || children.front().id != firstChild ||
                                          children.front().wasKilled);
  return (options.exitWithFirstClient && hasFirstGone) ||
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
  size_t connections =
      std::ranges::count_if(children, [](const Child &child) { return !hasHungUp(child.socket); });
  return connections < options.maxConnections ? Verdict::Welcome : Verdict::Busy;
}

void Listener::admit(Guest &guest) {
  context.notify_fork(asio::io_context::fork_prepare);
  pid_t id = forkDependent();
  context.notify_fork(id == 0 ? asio::io_context::fork_child : asio::io_context::fork_parent);
  if (id < 0)
    return guest.refuse(Verdict::Busy);
  if (id > 0) {
    firstChild = firstChild == 0 ? id : firstChild;
    children.push_back({id, FileDescriptor(guest.socket.release())});
    return;
  }
  // The end of this object closes the child's copies of all other sockets.
  guest.greet(Verdict::Welcome);
  client = FileDescriptor(guest.socket.release());
  context.stop();
}

void Listener::inspectGuests() {
  std::erase_if(guests, [](const auto &guest) { return !guest->socket.is_open(); });
  while (!guests.empty() && (guests.size() > kMaxGuests ||
                             guests.front()->sinceArrival.getElapsed() > options.silence)) {
    guests.front()->refuse(Verdict::Late);
    guests.pop_front();
  }
}

void Listener::inspectChildren() {
  std::erase_if(children, [&](const Child &child) { return reap(child); });
  for (Child &child : children) {
    if (!hasHungUp(child.socket)) {
      child.sinceClientSeen = {};
    } else if (!child.wasKilled && child.sinceClientSeen.getElapsed() > kGrace) {
      options.log("ending a connection's process, which is still busy after its client has gone");
      kill(child.id, SIGKILL);
      child.wasKilled = true;
    }
  }
}

bool Listener::reap(const Child &child) const {
  int status = 0;
  if (waitpid(child.id, &status, WNOHANG) == 0)
    return false;
  if (std::optional<std::string> crash = describeCrash(status); crash && !child.wasKilled)
    options.log("a connection's process " + *crash);
  return true;
}

} // namespace

FileDescriptor listenAndFork(const ListenerOptions &options) { return Listener(options).run(); }

int forkDependent() {
  pid_t parent = getpid();
  pid_t id = fork();
  if (id == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
      _exit(EXIT_FAILURE);
  }
  return id;
}

std::optional<std::string> describeCrash(int status) {
  if (!WIFSIGNALED(status))
    return std::nullopt;
  return concat("was ended by signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")");
}

} // namespace pumice::rpc
