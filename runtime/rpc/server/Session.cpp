#include "rpc/server/Session.h"

#include "core/Support.h"
#include "rpc/server/Heartbeat.h"
#include "rpc/wire/Conversions.h"
#include "rpc/wire/Messages.h"

namespace pumice::rpc {
namespace {

using namespace std::chrono_literals;

/// After this long without a call, the memory for calls' data is freed.
constexpr auto kIdleTime = 5s;

Frame describe(const Error &error) {
  wire::ReplyT reply;
  reply.result.Set(toWire(error));
  return {reply, {}};
}

Frame describeLackOfMemory() {
  return describe(Error(Error::Kind::OutOfMemory, "the server's host is out of memory"));
}

class Session {
public:
  Session(const Socket &socket, const ServiceOptions &options)
      : socket(socket), service(options), heartbeat(socket) {}

  /// Whether another request may follow. Throws if the reply cannot be sent.
  bool serveRequest() {
    awaitRequest();
    heartbeat.resume();
    wire::RequestT request;
    bool hasData = false;
    try {
      auto header = socket.receiveValue<FrameHeader>();
      request = decodeRequest(receiveMessage(socket, header));
      hasData = receiveData(header.dataBytes);
    } catch (const Error &error) {
      reply(describe({error.getKind(), concat("the server dropped the client: ", error.what())}));
      return false;
    }
    reply(answer(request, hasData));
    return true;
  }

private:
  void awaitRequest() {
    while (!socket.awaitInput(kIdleTime))
      service.getBuffer().take();
  }

  /// If memory runs out, this skips the data, so that the connection stays usable.
  bool receiveData(uint64_t bytes) {
    try {
      socket.receive({service.getBuffer().resize(bytes)});
      return true;
    } catch (const std::bad_alloc &) {
      std::array<std::byte, 1 << 16> ignored;
      for (; bytes > 0; bytes -= std::min<uint64_t>(bytes, ignored.size()))
        socket.receive({std::span(ignored).first(std::min<uint64_t>(bytes, ignored.size()))});
      return false;
    }
  }

  Frame answer(const wire::RequestT &request, bool hasData) try {
    service.release(request.released);
    if (!hasData)
      return describeLackOfMemory();
    Service::Answer answer = service.answer(request.call);
    return {answer.reply, std::move(answer.data)};
  } catch (const Error &error) {
    return describe(error);
  } catch (const std::bad_alloc &) {
    return describeLackOfMemory();
  } catch (const std::exception &error) {
    return describe(Error(Error::Kind::Internal, error.what()));
  }

  void reply(const Frame &frame) {
    heartbeat.pause();
    frame.send(socket);
  }

  const Socket &socket;
  Service service;
  Heartbeat heartbeat;
};

} // namespace

void serve(const Socket &socket, const ServiceOptions &options) {
  Session session(socket, options);
  try {
    while (session.serveRequest()) {
    }
    socket.shutDown();
  } catch (const Error &) {
    // The client has gone or stalled, so there is nobody to tell.
    socket.shutDown();
  }
}

} // namespace pumice::rpc
