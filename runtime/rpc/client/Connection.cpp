#include "rpc/client/Connection.h"

#include "core/Support.h"
#include "rpc/wire/Conversions.h"
#include "rpc/wire/Endpoints.h"

namespace pumice::rpc {
namespace {

using enum Error::Kind;

/// An upload that is over sooner is not worth showing.
constexpr std::chrono::milliseconds kLongUpload(300);

FileDescriptor dial(const Address &address) try {
  asio::io_context context(1);
  std::error_code failure;
  for (const Stream::endpoint &endpoint : findEndpoints(context, address.place)) {
    Stream::socket socket(context);
    socket.async_connect(endpoint, [&](std::error_code error) { failure = error; });
    context.restart();
    for (Stopwatch waiting; context.run_for(Socket::kTickPeriod) == 0; checkInterrupt())
      if (waiting.getElapsed() > address.silence)
        throw std::system_error(std::make_error_code(std::errc::timed_out));
    if (failure)
      continue;
    // With this option, closing resets the connection. An orderly shutdown would wait behind bytes
    // that a stuck server never reads.
    socket.set_option(asio::socket_base::linger(true, 0));
    return FileDescriptor(socket.release());
  }
  throw std::system_error(failure);
} catch (const std::system_error &error) {
  fail(DeviceLost, "cannot connect to ", address.getSpec(), ": ", error.code().message(),
       "\n  check that pumice-server is running there, and that its --listen can be reached");
}

std::string describeTimeout(Duration timeout) {
  return concat(
      "a call has not returned in ", timeout.count(),
      " s\n  its driver may hang; if it is only slow, add ?timeout=SECONDS to the address");
}

void checkGreeting(const Greeting &greeting, std::string_view spec) {
  if (greeting.signature.magic != kMagic)
    fail(BadInput, "what answers at ", spec,
         " is not pumice-server\n  use the first line that pumice-server prints");
  if (greeting.signature.version != kVersion)
    fail(Unsupported, "the server at ", spec, " speaks version ", greeting.signature.version,
         " of the protocol, and this client version ", kVersion,
         "\n  use the same release of Pumice on both sides");
  if (greeting.verdict == Verdict::WrongToken)
    fail(BadInput, "the server at ", spec,
         " refused the token\n  use the first line that it printed: each start has a new token");
  if (greeting.verdict == Verdict::Busy)
    fail(Unsupported, "the server at ", spec,
         " takes no more clients\n  close another device, or raise its --max-connections");
  if (greeting.verdict != Verdict::Welcome)
    fail(DeviceLost, "the server at ", spec,
         " did not get the handshake whole and in time\n  check the link, and try again");
}

} // namespace

Connection::Connection(Address address, DeviceOptions options)
    : address(std::move(address)), options(std::move(options)) {
  socket.emplace(dial(this->address), this->address.silence);
  shakeHands();
}

void Connection::shakeHands() const {
  Greeting greeting;
  try {
    socket->sendValue(Hello{.token = computeDigest(address.token)});
    greeting = socket->receiveValue<Greeting>();
  } catch (const Error &error) {
    fail(DeviceLost, "no greeting came from ", address.getSpec(), ": ", error.what(),
         "\n  check that pumice-server is running there");
  }
  checkGreeting(greeting, address.getSpec());
}

void Connection::release(uint32_t object) {
  if (origin.isInherited())
    return;
  std::scoped_lock lock(releasing);
  released.push_back(object);
}

void Connection::checkPatience(Duration waited) {
  if (waited <= address.timeout)
    return;
  auto lock = lockIfOpen();
  end(describeTimeout(address.timeout));
  throw Error(DeviceLost, loss);
}

std::unique_lock<InterruptibleMutex> Connection::lockIfOpen() {
  // A forked child shares the socket, and would take the replies that are meant for its parent.
  origin.check(kSubject);
  std::unique_lock lock(mutex);
  if (!socket)
    throw Error(DeviceLost, loss);
  return lock;
}

void Connection::exchange(wire::RequestT request, const Parts &data, Duration allowance,
                          const Taker &take) {
  checkSizes({.dataBytes = countBytes(data)});
  auto lock = lockIfOpen();
  {
    std::scoped_lock releaseLock(releasing);
    request.released = std::exchange(released, {});
  }
  Frame frame(request, data);

  std::optional<Error> failure;
  try {
    send(frame);
    failure = receive(awaitReply(address.timeout + allowance), take);
  } catch (const Error &error) {
    end(error.what());
    throw Error(DeviceLost, loss);
  } catch (...) {
    end("a call was interrupted");
    throw;
  }
  if (failure)
    throw Error(*failure);
}

void Connection::send(const Frame &frame) const {
  Stopwatch sending;
  bool isShown = false;
  auto show = [&](uint64_t sent) {
    if (isShown)
      options.progress(sent, frame.getSize());
  };
  try {
    frame.send(*socket, [&](uint64_t sent) {
      isShown = options.progress && sending.getElapsed() > kLongUpload;
      show(sent);
    });
  } catch (...) {
    // Reporting the whole size as sent makes the progress display disappear.
    show(frame.getSize());
    throw;
  }
  show(frame.getSize());
}

FrameHeader Connection::awaitReply(Duration timeout) const {
  for (Stopwatch waiting;;) {
    if (auto header = socket->receiveValue<FrameHeader>(); !header.isHeartbeat())
      return header;
    checkInterrupt();
    if (waiting.getElapsed() > timeout)
      throw Error(DeviceLost, describeTimeout(timeout));
  }
}

std::optional<Error> Connection::receive(const FrameHeader &header, const Taker &take) const {
  wire::ReplyT reply = decodeReply(receiveMessage(*socket, header));
  const wire::FailureT *failure = reply.result.AsFailure();
  MutableParts places = failure ? MutableParts() : take(reply.result);
  if (header.dataBytes != countBytes(places))
    fail(DeviceLost, "it sent ", header.dataBytes, " bytes of data in place of ",
         countBytes(places));
  socket->receive(places);
  return failure ? std::optional(fromWire(*failure)) : std::nullopt;
}

void Connection::expect(const wire::ResultUnion &result, wire::Result type) {
  if (result.type != type || !result.value)
    fail(DeviceLost, "its reply does not fit the call");
}

void Connection::end(std::string_view reason) {
  socket.reset();
  loss = concat("the connection to ", address.getSpec(), " is lost: ", reason,
                "\n  open the device again, and load its models again");
}

} // namespace pumice::rpc
